"""Time the ops and OHT beside plain PyTorch: `python -m benchmarks.run [--only TEXT] [--json FILE]`."""

import argparse
import itertools
import json
import platform
import statistics
import time
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from lfrestore import ops
from lfrestore.devices import choose_device

from .cases import Case, model_cases, op_cases

CONTENDERS = ["ours", "plain", "plain compiled", "conv2d", "conv2d compiled"]
HEAD_START_CYCLES = 8_000_000


def contenders(case: Case, device: torch.device, compiled: bool) -> dict[str, Callable[[], list[Tensor]]]:
    upstream: list[Tensor] = []

    def call(work: Callable[..., Tensor], backend: Any) -> Callable[[], list[Tensor]]:
        def run() -> list[Tensor]:
            with ops.backend(backend), torch.set_grad_enabled(bool(case.trained)):
                y = work(*case.inputs)
            if not case.trained:
                return [y]
            if not upstream:
                upstream.append(torch.randn_like(y) / 64)
            return [y, *torch.autograd.grad(y, case.trained, upstream)]

        return run

    torch.compiler.reset()
    runs = {"plain": call(case.work, "torch")}
    if device.type == "cuda":
        runs["ours"] = call(case.work, "triton")
    if case.usual_code is not None:
        runs["conv2d"] = call(case.usual_code, "torch")
    if compiled:
        for name, work in (("plain", case.work), ("conv2d", case.usual_code)):
            if work is not None:
                runs[f"{name} compiled"] = call(torch.compile(work, dynamic=False), "torch")
    return runs


def check(results: list[Tensor], expected: list[Tensor], label: str) -> None:
    got, wanted = (torch.cat([tensor.detach().float().flatten() for tensor in ts]) for ts in (results, expected))
    error = ((got - wanted).norm() / wanted.norm()).item()
    if not error < 0.05:
        raise AssertionError(f"{label} differs from the plain definition by {error:.3g}")


def milliseconds(run: Callable[[], object], device: torch.device, wall_clock: bool) -> float:
    if device.type != "cuda":
        start = time.perf_counter()
        run()
        return 1e3 * (time.perf_counter() - start)
    before, after = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    if not wall_clock:
        torch.cuda._sleep(HEAD_START_CYCLES)  # Python runs ahead, as it does inside a network.
    before.record()
    run()
    after.record()
    after.synchronize()
    return before.elapsed_time(after)


def measure(case: Case, device: torch.device, compiled: bool) -> dict[str, Any]:
    runs = contenders(case, device, compiled)
    expected = runs["plain"]()
    row: dict[str, Any] = {"case": case.name, "ms": {}, "peak_mb": {}}
    for name, run in runs.items():
        check(run(), expected, f"{case.name}: {name}")
        if device.type == "cuda":
            torch.cuda.reset_peak_memory_stats()
            held = torch.cuda.memory_allocated()
            run()
            row["peak_mb"][name] = round((torch.cuda.max_memory_allocated() - held) / 1e6)
        repeats = 15 if device.type == "cuda" else 3
        row["ms"][name] = round(
            statistics.median(milliseconds(run, device, case.whole_model) for _ in range(repeats)), 4
        )
    return row


def table_row(row: dict[str, Any]) -> str:
    cells = [f"{row['ms'][name]:.4g}" if name in row["ms"] else "" for name in CONTENDERS]
    memory = " / ".join(str(row["peak_mb"][name]) for name in CONTENDERS[:2] if name in row["peak_mb"])
    return f"| {' | '.join([row['case'], *cells, memory])} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="run the cases whose name holds this text")
    parser.add_argument("--device")
    parser.add_argument("--no-compile", action="store_true", help="leave out the compiled rivals, which take minutes")
    parser.add_argument("--json", type=Path, help="write the results here")
    options = parser.parse_args()
    device = choose_device(options.device)
    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = True  # The rivals get cuDNN's best algorithm.
    hardware = torch.cuda.get_device_name(device) if device.type == "cuda" else platform.machine()
    report: dict[str, Any] = {"hardware": hardware, "threads": torch.get_num_threads(), "torch": version("torch")}
    print(report, f"\n| Milliseconds | {' | '.join(CONTENDERS)} | MB, ours / plain |\n{'|---' * 7}|")
    report["rows"] = []
    for case in itertools.chain(op_cases(device), model_cases(device)):
        if options.only in case.name:
            report["rows"].append(measure(case, device, not options.no_compile))
            print(table_row(report["rows"][-1]), flush=True)
            if options.json:
                options.json.write_text(json.dumps(report, indent=1) + "\n")


if __name__ == "__main__":
    main()

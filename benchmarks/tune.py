"""Search the kernels' launch configurations on one GPU: `python -m benchmarks.tune --json FILE`.

Compilation takes nearly all the time, so many processes compile and check the configurations, and then one times them.
A winner is copied by hand into the `_tiling` function that its row names.
"""

import argparse
import functools
import importlib
import itertools
import json
import multiprocessing
import multiprocessing.connection
import os
import re
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from unittest import mock

import torch
import triton

from lfrestore import ops
from lfrestore.ops.kernels import sliding
from lfrestore.ops.selfcheck.workloads import Setting, Workload, relative_error

from .tuning_space import SEARCHES, Search

INTERPRETED = os.environ.get("TRITON_INTERPRET") == "1"
DEFINITION = -1  # In place of a configuration's index.
_COMPILING_SHARE = 0.7  # Of the time allowed.
# Forward and backward. Rounding moves a few values across a ReLU's kink, and their whole gradient with them.
_TOLERANCES = 0.02, 0.15
_CALLS = 5

Trial = tuple[str, int]


@functools.lru_cache(maxsize=1)
def prepared(name: str) -> tuple[Workload, torch.Tensor | None]:
    """Make a search's inputs and, if it has a backward pass, the output's gradient."""
    setting = Setting(torch.device("cuda"), torch.bfloat16)
    if INTERPRETED:
        setting = Setting(torch.device("cpu"), torch.float16, grid=(2, 3), view=(3, 4))
    torch.manual_seed(0)
    workload = SEARCHES[name].workload(setting)
    with ops.backend("torch"):
        return workload, torch.randn_like(workload.results()[0]) if SEARCHES[name].backward else None


@contextmanager
def configured(search: Search, index: int) -> Iterator[None]:
    if index == DEFINITION:
        with ops.backend("torch"):
            yield
        return
    module_name, function = search.tiling.split(".")
    module = importlib.import_module(f"lfrestore.ops.kernels.{module_name}")
    built_in = getattr(module, function)
    fits = (lambda *_: False) if search.tiling == "conv._forward_tiling" else sliding.fits
    with (
        ops.backend("triton"),
        mock.patch.object(module, function, lambda *given: built_in(*given) | search.changes[index]),
        mock.patch.object(sliding, "fits", fits),
    ):
        yield


def check(name: str, index: int) -> dict[str, Any]:
    workload, upstream = prepared(name)
    with ops.backend("torch"):
        expected = Workload(workload.op, [x.float() for x in workload.inputs]).results(upstream)
    with configured(SEARCHES[name], index):
        error = relative_error(workload.results(upstream), expected)
    del expected
    torch.cuda.empty_cache()  # Many processes share the GPU.
    return {"error": error} | ({} if error < _TOLERANCES[upstream is not None] else {"failure": "wrong"})


def clock(name: str, index: int) -> dict[str, Any]:
    """Time the GPU's work with Python running ahead of it, and Python's own."""
    workload, upstream = prepared(name)
    host, device = [], []
    with configured(SEARCHES[name], index):
        for _ in range(2 + _CALLS):
            start = time.perf_counter()
            if INTERPRETED:
                workload.results(upstream)
                return {"us": 1e6 * (time.perf_counter() - start), "python_us": 0}
            before, after = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
            torch.cuda._sleep(int(3e9 * min([*host, 3e-3])))
            before.record()
            start = time.perf_counter()
            workload.results(upstream)
            host.append(time.perf_counter() - start)
            after.record()
            after.synchronize()
            device.append(before.elapsed_time(after))
    return {"us": 1e3 * statistics.median(device[2:]), "python_us": 1e6 * min(host)}


def profile(name: str, index: int) -> dict[str, Any]:
    workload, upstream = prepared(name)
    with configured(SEARCHES[name], index):
        workload.results(upstream)
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profiler:
            workload.results(upstream)
            torch.cuda.synchronize()
    return {
        "launches": [(event.name[:60], round(event.device_time)) for event in profiler.events() if event.device_time]
    }


def serve(step: Callable[[str, int], dict[str, Any]], pipe: multiprocessing.connection.Connection) -> None:
    torch.set_num_threads(1)
    while True:
        trial = pipe.recv()
        try:
            pipe.send(step(*trial))
        except Exception as error:
            if not INTERPRETED:
                torch.cuda.synchronize()  # After an illegal access this raises too, and the process is replaced.
            pipe.send({"failure": f"{type(error).__name__}: {str(error)[-600:]}"})


def in_processes(
    step: Callable[[str, int], dict[str, Any]], trials: list[Trial], count: int, deadline: float
) -> Iterator[tuple[Trial, dict[str, Any]]]:
    """Run `step` on each trial until the deadline. They are forked, so this process must never start CUDA."""
    context, waiting = multiprocessing.get_context("fork"), trials[::-1]
    processes, busy, idle = [], {}, []
    try:
        while (waiting or busy) and time.monotonic() < deadline:
            while waiting and len(busy) < count:
                if not idle:
                    ours, theirs = context.Pipe()
                    processes.append(context.Process(target=serve, args=(step, theirs), daemon=True))
                    processes[-1].start()
                    theirs.close()
                    idle.append(ours)
                pipe = idle.pop()
                busy[pipe] = waiting.pop()
                pipe.send(busy[pipe])
            for pipe in multiprocessing.connection.wait(list(busy), deadline - time.monotonic()):
                outcome = {"failure": "the process crashed"}
                with suppress(EOFError, OSError):
                    outcome = pipe.recv()
                    idle.append(pipe)
                yield busy.pop(pipe), outcome
    finally:
        for process in processes:
            process.kill()
        for process in processes:
            process.join()


def fastest(rows: dict[int, dict[str, Any]]) -> int:
    return min(
        (index for index in rows if index != DEFINITION), key=lambda index: rows[index].get("us", 1e9), default=0
    )


def table(results: dict[str, dict[int, dict[str, Any]]]) -> str:
    lines = ["search: definition / built in / best µs (timed of all; wrong or failed) best changes"]
    for name, rows in results.items():
        best, changes = fastest(rows), SEARCHES[name].changes
        times = " / ".join(f"{rows.get(index, {}).get('us', float('nan')):.0f}" for index in (DEFINITION, 0, best))
        timed = sum("us" in row for index, row in rows.items() if index != DEFINITION)
        bad = sum("failure" in row for row in rows.values())
        words = " ".join(f"{re.sub('BLOCK_|num_|_per.*', '', key)}={value}" for key, value in changes[best].items())
        lines.append(f"{name}: {times} ({timed} of {len(changes)}; {bad}) {words}")
    return "\n".join(lines)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", type=Path, required=True, help="every configuration's result goes here")
    parser.add_argument("--seconds", type=float, default=90, help="the time allowed; what is left is not tried")
    parser.add_argument("--only", default="", help="run the searches whose name matches this pattern")
    parser.add_argument("--processes", type=int, default=min(16, len(os.sched_getaffinity(0))))
    options, start = parser.parse_args(arguments), time.monotonic()
    results: dict[str, dict[int, dict[str, Any]]] = {name: {} for name in SEARCHES if re.search(options.only, name)}
    importlib.import_module("torch._dynamo")  # Custom ops import it on their first call, in every process.

    def run(step: Callable[[str, int], dict[str, Any]], trials: list[Trial], count: int, share: float) -> None:
        for (name, index), outcome in in_processes(step, trials, count, start + share * options.seconds):
            change = "definition" if index == DEFINITION else SEARCHES[name].changes[index]
            results[name].setdefault(index, {"change": change}).update(outcome)
            options.json.write_text(json.dumps({"triton": triton.__version__, "searches": results}))
        print(f"{step.__name__}: done after {time.monotonic() - start:.0f} s", flush=True)

    # Each search's likeliest configurations come first, so that the deadline cuts the least likely.
    queues = ([(name, index) for index in range(len(SEARCHES[name].changes))] for name in results)
    trials = [trial for trial in itertools.chain(*itertools.zip_longest(*queues)) if trial]
    run(check, trials, options.processes, _COMPILING_SHARE)
    right = [
        (name, index)
        for name, rows in results.items()
        for index in (DEFINITION, *sorted(index for index, row in rows.items() if "failure" not in row))
    ]
    run(clock, right, 1, 1)
    if not INTERPRETED:
        run(profile, [(name, fastest(rows)) for name, rows in results.items()], 1, 1)
    print(table(results))


if __name__ == "__main__":
    main()

"""Checking and timing the contenders for one piece of work."""

import ctypes
import platform
import re
import statistics
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
import torch
from torch import Tensor

from lfrestore.utils.devices import has_fast_bf16

OURS = "ours"

_HEAD_START_CYCLES = 8_000_000
_MOST_REPEATS = 15


@dataclass(frozen=True)
class Machine:
    """Where cases run. With `small`, each is cut to a size that only shows that it works."""

    device: torch.device
    scratch: Path
    compile: bool = True
    small: bool = False
    basiclfsr: Path | None = None
    without: str | None = None  # A pattern for the contenders to leave out.
    seconds_each: float | None = None  # In place of each case's own.

    @property
    def gpu(self) -> bool:
        return self.device.type == "cuda"

    @property
    def side(self) -> int:
        return 16 if self.small else 128

    def goal(self, *, gpu: str = "", cpu: str = "") -> str:
        return gpu if self.gpu else cpu

    @property
    def fast_precision(self) -> str:
        return "fp16" if self.gpu else "bf16" if has_fast_bf16() else "fp32"


@dataclass(frozen=True)
class Entry:
    """One contender. It does one `parts`-th of the work, and its result is `checked` against the others'.

    One that is not a `rival` is ours in another setting, and is timed to be shown.
    """

    run: Callable[[], Any]
    parts: float = 1
    checked: bool = True
    rival: bool = True


@dataclass(frozen=True)
class Case:
    """`contenders` builds the inputs. `one_op` is timed by the GPU's own clock, with Python running ahead."""

    name: str
    contenders: Callable[[], dict[str, Entry]]
    goal: str = ""
    tolerance: float = 1e-3
    one_op: bool = False
    pixels: int = 0
    seconds_each: float = 3.0


def measure(case: Case, machine: Machine) -> dict[str, Any]:
    torch.compiler.reset()
    torch.manual_seed(0)
    entries, expected = case.contenders(), None
    if machine.without:
        entries = {name: entry for name, entry in entries.items() if not re.search(machine.without, name)}
    row: dict[str, Any] = {"seconds": {}, "peak_mb": {}, "difference": {}}
    row["not_rivals"] = [name for name, entry in entries.items() if not entry.rival]
    seconds_each = machine.seconds_each or case.seconds_each
    for name, entry in entries.items():
        with _peak_bytes(machine) as peak:
            result = entry.run()
        if entry.checked and sum(other.checked for other in entries.values()) > 1:
            expected = _flat(result) if expected is None else expected
            for index, (got, wanted) in enumerate(zip(_flat(result), expected, strict=True)):
                error = float((got - wanted).norm() / wanted.norm().clamp(min=1e-12))
                if not error < (max(case.tolerance, 0.05) if machine.gpu else case.tolerance):
                    raise AssertionError(f"{case.name}: result {index} of {name} differs by {error:.3g}")
                row["difference"][name] = max(row["difference"].get(name, 0), float(f"{error:.2g}"))
        del result
        times: list[float] = []
        while not times or (sum(times) < seconds_each and len(times) < (1 if machine.small else _MOST_REPEATS)):
            times.append(_seconds(entry.run, machine, case.one_op))
        row["seconds"][name] = float(f"{statistics.median(times) * entry.parts:.4g}")
        row["peak_mb"][name] = round(peak[0] / 1e6)
    return row


def _flat(result: Any) -> list[Tensor]:
    """An output and each gradient are checked apart, or a large one would hide a wrong small one."""
    parts = result if isinstance(result, list | tuple) else [result]
    return [torch.as_tensor(part).detach().float().flatten().cpu() for part in parts]


def _seconds(run: Callable[[], object], machine: Machine, one_op: bool) -> float:
    if not machine.gpu:
        start = time.perf_counter()
        run()
        return time.perf_counter() - start
    before, after = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    if one_op:
        torch.cuda._sleep(_HEAD_START_CYCLES)  # Python runs ahead, as it does inside a network.
    before.record()
    run()
    after.record()
    after.synchronize()
    return before.elapsed_time(after) / 1e3


@contextmanager
def _peak_bytes(machine: Machine) -> Iterator[list[int]]:
    """The most that was held beyond what was held before: on the GPU, or else by this process and its children."""
    peak = [0]
    if machine.gpu:
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        yield peak
        peak[0] = torch.cuda.max_memory_allocated() - before
        return
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)  # Or memory that an earlier case has freed would not count.
    before, finished = _resident_bytes(), threading.Event()

    def watch() -> None:
        while not finished.wait(0.02):
            peak[0] = max(peak[0], _resident_bytes() - before)

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield peak
    finally:
        finished.set()
        watcher.join()
    peak[0] = max(peak[0], _resident_bytes() - before)


def _resident_bytes() -> int:
    process = psutil.Process()
    try:
        return sum(each.memory_info().rss for each in (process, *process.children()))
    except psutil.NoSuchProcess:  # A child has just ended.
        return process.memory_info().rss

"""The child process of a check: it compares one kernel with its plain definition, times both, and prints a result."""

import faulthandler
import json
import math
import sys
import time
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from ...utils.memory import is_out_of_memory
from ..dispatch import INTERPRETED, Backend, backend
from .results import TIME_LIMIT, Check, CheckResult
from .workloads import WORKLOADS, Setting, Workload, relative_error

_TOLERANCES = {torch.float32: 1e-4, torch.float16: 5e-3, torch.bfloat16: 2e-2}
# Rounding moves a few values across a ReLU's kink, and their whole gradient with them. This much is never rounding.
_GROSS_ERROR = 0.2
_TF32_GRADIENT_TOLERANCE = 0.06
_DRAWS, _ROUNDS, _CALLS = 3, 5, 4


class _WrongResult(Exception):
    def __init__(self, error: float, what: str) -> None:
        super().__init__(f"{what} off by {error:.2g} of the definition's size")
        self.error = error


def run_check(check: Check) -> CheckResult:
    """Compare a kernel with its definition at odd sizes and strides, and then time both at two sizes."""
    make, base = WORKLOADS[check.name], Setting(check.device, check.dtype)
    tf32 = check.tf32_convolutions or check.tf32_matmuls
    odd = base._replace(batch=2, grid=(3, 2), channels=11, view=(5, 3)), base._replace(grid=(2, 3), view=(3, 7))
    sizes = [base._replace(view=(side, side)) for side in (32, 96)]
    if INTERPRETED:
        sizes = [base._replace(grid=(1, 2), channels=8, view=(side, side)) for side in (1, 2)]
    try:
        error = max(_error(lambda: _scattered(make(odd[0])), tf32), _error(lambda: make(odd[1]), tf32))
        small, large = (_speedups(make(size), python_counts=size is sizes[0]) for size in sizes)
        middle = math.isqrt(math.prod(make(size).inputs[0].numel() for size in sizes))
    except _WrongResult as wrong:
        return CheckResult(False, wrong.error if math.isfinite(wrong.error) else None, problem=str(wrong))
    except Exception as failure:
        words = " ".join(str(failure).split())[-300:]
        return CheckResult(None if is_out_of_memory(failure) else False, problem=f"{type(failure).__name__}: {words}")
    return CheckResult(True, error, (small[0], large[0]), (small[1], large[1]), middle)


def _scattered(workload: Workload) -> Workload:
    """Give each input reversed strides, with gaps, from an address that is not aligned."""
    inputs = [torch.stack([x.transpose(0, -1)] * 2, -1)[..., 1].transpose(0, -1) for x in workload.inputs]
    return Workload(workload.op, inputs)


def _results(name: Backend, workload: Workload, upstream: Tensor | None) -> list[Tensor]:
    with backend(name):
        return workload.results(upstream)


def _error(make: Callable[[], Workload], tf32: bool) -> float:
    """Measure the kernel's error against the definition in float64, and raise if it is more than rounding."""
    for draw in range(_DRAWS):
        torch.manual_seed(draw)
        workload = make()
        tolerance = _TOLERANCES[torch.float16 if tf32 else workload.inputs[0].dtype]
        upstream = torch.randn_like(_results("torch", workload, None)[0])
        exact = _results("torch", Workload(workload.op, [x.double() for x in workload.inputs]), upstream)
        fused, plain = (_results(name, workload, upstream) for name in ("triton", "torch"))
        of_values = relative_error([fused[0], *_results("triton", workload, None)], [exact[0]] * 2)
        if not of_values < tolerance:
            raise _WrongResult(of_values, "its values are")
        of_gradients = relative_error(fused[1:], exact[1:])
        allowed = max(_TF32_GRADIENT_TOLERANCE if tf32 else tolerance, 3 * relative_error(plain[1:], exact[1:]))
        if of_gradients < min(allowed, _GROSS_ERROR):
            return max(of_values, of_gradients)
        if not of_gradients < _GROSS_ERROR:
            break  # A near miss may be one value on a kink, which the next draw will not repeat.
    raise _WrongResult(of_gradients, "its gradients are")


def _speedups(workload: Workload, python_counts: bool) -> list[float]:
    """Time the kernel against the definition in turns, without and with the backward pass."""
    speedups = []
    for upstream in None, torch.randn_like(_results("torch", workload, None)[0]):
        fused, plain = (partial(_results, name, workload, upstream) for name in ("triton", "torch"))
        error = relative_error(fused(), plain())  # A race may show only when the GPU is full.
        if not error < _GROSS_ERROR:
            raise _WrongResult(error, "on larger inputs it is")
        rounds = [[seconds(run, python_counts) for run in (fused, plain)] for _ in range(1 if INTERPRETED else _ROUNDS)]
        ours, theirs = map(min, zip(*rounds, strict=True))
        speedups.append(theirs / ours)
    return speedups


def seconds(run: Callable[[], object], python_counts: bool) -> float:
    """Time one call. Small inputs wait for Python; on large ones Python runs ahead, so the GPU's own clock counts."""
    start = time.perf_counter()
    if INTERPRETED:
        run()
        return time.perf_counter() - start
    before, after = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    if not python_counts:
        torch.cuda._sleep(20_000_000)  # Cycles: about 10 ms.
    before.record()
    for _ in range(_CALLS):
        run()
    after.record()
    after.synchronize()
    return before.elapsed_time(after) / 1e3 / _CALLS


def main() -> None:
    faulthandler.dump_traceback_later(TIME_LIMIT + 10, exit=True)  # Ends a hang that outlives the parent.
    name, device, dtype, *tf32 = json.loads(sys.argv[-1])
    check = Check(name, torch.device(device), getattr(torch, dtype), *tf32)
    torch.backends.cudnn.allow_tf32, torch.backends.cuda.matmul.allow_tf32 = tf32
    if check.device.type == "cuda":
        torch.cuda.set_device(check.device.index or 0)
    torch.zeros(1, device=check.device)  # A GPU that refuses a second process is no kernel's fault.
    print(CheckResult(False, problem="it crashed").to_json(), flush=True)
    print(f"\n{run_check(check).to_json()}", flush=True)


if __name__ == "__main__":
    main()

"""Getting the result of a kernel's check: from this process, the user's cache, or a check in a child process."""

import dataclasses
import json
import os
import subprocess
import sys
import threading
import warnings
from pathlib import Path
from typing import NamedTuple, Self

import torch

from ...utils.devices import tf32_convolutions
from ..tensors import tf32_matmuls
from . import cache

TIME_LIMIT = 240  # Seconds for one check, nearly all of them for compilation.
CLEARLY_FASTER = 1.1

_CHILD = ["-m", f"{__package__}.compare"]


class Check(NamedTuple):
    """A kernel, and the conditions that it is to run under."""

    name: str
    device: torch.device
    dtype: torch.dtype
    tf32_convolutions: bool = False
    tf32_matmuls: bool = False

    @classmethod
    def now(cls, name: str, device: torch.device, dtype: torch.dtype) -> Self:
        """Take PyTorch's TF32 settings as they are, where they matter."""
        if dtype != torch.float32 or device.type != "cuda":
            return cls(name, device, dtype)
        return cls(name, device, dtype, tf32_convolutions(), tf32_matmuls())

    @property
    def label(self) -> str:
        modes = ["tf32conv"] * self.tf32_convolutions + ["tf32matmul"] * self.tf32_matmuls
        return "-".join([self.name, str(self.dtype).removeprefix("torch."), *modes])


@dataclasses.dataclass(frozen=True)
class CheckResult:
    """What a check found.

    Attributes:
        correct: None if the check could not be made, as when the GPU is full.
        error: the largest relative error of the output or a gradient.
        inference: the speed-ups over the definition at a small and a large size.
        training: the same, with the backward pass.
        middle: the number of input values that divides small from large.
        problem: what went wrong, if anything did.
    """

    correct: bool | None
    error: float | None = None
    inference: tuple[float, float] = (0.0, 0.0)
    training: tuple[float, float] = (0.0, 0.0)
    middle: int = 0
    problem: str = ""

    def least_size(self, training: bool) -> int | None:
        """Find the fewest input values for which the kernel is clearly faster, or None if it is not to be used."""
        small, large = self.training if training else self.inference
        if not (self.correct and large >= CLEARLY_FASTER):
            return None
        return 0 if small >= CLEARLY_FASTER else self.middle

    def to_json(self) -> str:
        return json.dumps(dataclasses.asdict(self))

    @classmethod
    def from_json(cls, text: str | bytes) -> Self | None:
        """Read a result, or return None if the text is not one."""
        try:
            given = json.loads(text)
            inference, training = ((float(a), float(b)) for a, b in (given["inference"], given["training"]))
            correct = {"true": True, "false": False, "null": None}[json.dumps(given["correct"])]
            error = None if given["error"] is None else float(given["error"])
            return cls(correct, error, inference, training, int(given["middle"]), str(given["problem"]))
        except (ValueError, TypeError, KeyError, OverflowError, RecursionError):
            return None


_known: dict[Check, CheckResult] = {}
_lock = threading.Lock()


def result_of(check: Check) -> CheckResult:
    """Return the result that this process goes by, making the check if this machine has not."""
    if check not in _known:
        with _lock:
            if check not in _known:
                _known[check] = _shared_by_ranks(check, _cached(check) or _first_result(check))
    return _known[check]


def renew(check: Check) -> CheckResult:
    """Make the check, whatever the cache holds, and store its result."""
    with cache.taking_turns(4 * TIME_LIMIT):
        return _checked_and_stored(check)


def _cached(check: Check) -> CheckResult | None:
    return CheckResult.from_json(cache.read(check.device, check.label))


def _first_result(check: Check) -> CheckResult:
    from ...utils.progress import progress_bar

    label = f"Checking the {check.name} kernel, once for this machine"
    with progress_bar(label, 1, bar_format="{desc}: {elapsed}"), cache.taking_turns(4 * TIME_LIMIT):
        if result := _cached(check):  # Another process made the check while this one waited.
            return result
        result = _checked_and_stored(check)
    if result.correct is False:
        warnings.warn(
            f"the {check.name} kernel failed its check on this machine: {result.problem}. Its plain definition is "
            "used, so results are right. Please report this with the output of `lfrestore doctor`",
            stacklevel=1,
        )
    return result


def _checked_and_stored(check: Check) -> CheckResult:
    result = _checked_in_a_child(check)
    if result.correct is not None:
        cache.write(check.device, check.label, result.to_json())
    return result


def _checked_in_a_child(check: Check) -> CheckResult:
    """Run a check in a new interpreter. `multiprocessing` would inherit CUDA's context or rerun the user's script."""
    request = json.dumps([check.name, str(check.device), str(check.dtype).removeprefix("torch."), *check[3:]])
    # The child must import this very package, however this process found it.
    paths = [str(entry) for entry in sys.path if entry]
    if (root := str(Path(__file__).parents[3])) not in paths:
        paths.insert(0, root)
    try:
        done = subprocess.run(
            [sys.executable, "-P", *_CHILD, request],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(paths)},
            timeout=TIME_LIMIT,
        )
    except subprocess.TimeoutExpired:
        return CheckResult(False, problem=f"it did not finish in {TIME_LIMIT} s")
    except OSError as error:
        return CheckResult(None, problem=f"no child process could be started: {error}")
    # Once it has started, the child prints a result that stands if it prints no other.
    result = next(filter(None, map(CheckResult.from_json, reversed(done.stdout.splitlines()))), None)
    if result is None:
        last_words = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        return CheckResult(None, problem=f"the check could not start: {last_words}")
    return result


def _shared_by_ranks(check: Check, own: CheckResult) -> CheckResult:
    """Go by the first rank's result. A collective would hang on an op that only some ranks run, as in validation."""
    if not (torch.distributed.is_available() and torch.distributed.is_initialized()):
        return own
    store = torch.distributed.distributed_c10d._get_default_store()
    first = CheckResult.from_json(store.compare_set(f"lfrestore/{check.label}", "", own.to_json()))
    return first if first is not None and own.correct else own

"""A run's files: its recipe, checkpoints, weights and logs."""

import csv
import os
import re
import shutil
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import filelock
import torch
import yaml
from torch import Tensor

from ..utils.paths import STAGING_PREFIX, as_path, atomic_file, check_writable, staging_folder
from .recipe import Recipe, recipe_values

FORMAT_VERSION = 1

_COLUMNS = ["step", "seconds", "learning_rate", "loss"]
_BUDGET_KEYS = {"steps", "minutes", "epochs"}
# These may change between the starts of one run, the last few only while it is unfinished.
_FREE_KEYS = {"batch", "accumulate", "compile", "validate_every", "checkpoint_seconds", "licence", "backbone"}
_REMEDY_KEYS = {"learning_rate", "clip", "validation", "validation_reference"}


@dataclass
class Progress:
    """With the recipe's seed, `steps` is also the state of every random number, and with `seconds` the schedule's.

    `fits` has the mean absolute error and the loss on fixed training patches, at the start and at each validation.
    `training_time` is as in a `WeightsRecord`.
    """

    steps: int = 0
    samples: int = 0
    seconds: float = 0.0
    best: float | None = None
    fits: list[tuple[float, float]] = field(default_factory=list)
    training_time: list[dict[str, Any]] = field(default_factory=list)

    def add_time(self, seconds: float, hardware: dict[str, Any]) -> None:
        if not self.training_time and self.seconds:  # From a checkpoint that did not say.
            self.training_time.append({"device": "not recorded", "seconds": self.seconds})
        if not self.training_time or not hardware.items() <= self.training_time[-1].items():
            self.training_time.append(hardware | {"seconds": 0.0})
        self.training_time[-1]["seconds"] += seconds
        self.seconds += seconds


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.recipe, self.log = path / "recipe.yaml", path / "log.csv"
        self.last, self.best = path / "last.safetensors", path / "best.safetensors"
        self.checkpoint, self.previous = path / "checkpoint.pt", path / "checkpoint.previous.pt"
        self.curves = path / "tensorboard"
        self.loss_settings: Callable[[], dict[str, str]] = dict
        self._as_found = self._stamp()

    def _stamp(self) -> int | None:
        return self.checkpoint.stat().st_mtime_ns if self.checkpoint.exists() else None

    def saved_state(self, overwrite: bool) -> dict[str, Any] | None:
        """The checkpoint to resume from, or None to start afresh. It changes nothing in the folder."""
        newest = next((path for path in (self.checkpoint, self.previous) if path.exists()), None)
        check_writable(self.path, overwrite or newest is not None)
        if self.path.is_file():
            raise FileExistsError(f"{self.path} is a file, not a folder; choose another path")
        return None if overwrite or newest is None else self._read(newest)

    def changed_keys(self, saved: dict[str, Any], identity: dict[str, Any], goes_on: bool = True) -> list[str]:
        """The keys in which `identity` may differ from the `saved` run's and does. Any other difference is an error."""

        def same(old: Any, new: Any) -> bool:
            paths = isinstance(old, str) and isinstance(new, str)
            return old == new or (paths and as_path(old).resolve() == as_path(new).resolve())

        def refusal(key: str, old: str, new: str) -> FileExistsError:
            return FileExistsError(
                f"{self.path} holds a run with {key}={old}, not {new}; "
                "choose another folder, or start again with overwrite=True (--overwrite)"
            )

        stored = recipe_values(Recipe()) | saved["recipe"]  # A key that is newer than the checkpoint had its default.
        changed = [key for key in identity if key in stored and not same(stored[key], identity[key])]
        for key in changed:
            if key not in _BUDGET_KEYS | _FREE_KEYS | (_REMEDY_KEYS if goes_on else set()):
                raise refusal(key, repr(stored[key]), repr(identity[key]))
        for key, value in self.loss_settings().items():
            if (old := saved.get("loss_settings", {}).get(key, value)) != value:
                raise refusal(key, old, value)
        return [key for key in changed if key in _REMEDY_KEYS]

    @contextmanager
    def taken(self, resuming: bool) -> Iterator[None]:
        """Hold the folder, less what a killed process left and, unless `resuming`, an earlier run. Other files stay."""
        self.path.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(self.path / ".lock")
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            raise FileExistsError(
                f"another process is training in {self.path}; stop it, or choose another folder"
            ) from None
        try:
            if self._stamp() != self._as_found:
                raise FileExistsError(f"another process trained in {self.path} while this one started; run it again")
            for folder in [*self.path.glob(f"{STAGING_PREFIX}*"), *[self.curves] * (not resuming)]:
                shutil.rmtree(folder, ignore_errors=True)
            for file in () if resuming else (self.last, self.best, self.log, self.previous, self.checkpoint):
                file.unlink(missing_ok=True)
            yield
        finally:
            lock.release()

    def write_checkpoint(self, identity: dict[str, Any], progress: Progress, learner: dict[str, Any]) -> None:
        state = {"format_version": FORMAT_VERSION, "recipe": identity, "progress": asdict(progress), "learner": learner}
        state["loss_settings"] = self.loss_settings()
        with staging_folder(self.path) as staging:
            with (staging / self.checkpoint.name).open("wb") as file:
                torch.save(state, file)
                file.flush()
                os.fsync(file.fileno())
            if self.checkpoint.exists():
                self.checkpoint.replace(self.previous)
            (staging / self.checkpoint.name).replace(self.checkpoint)

    def write_recipe(self, values: dict[str, Any]) -> None:
        with atomic_file(self.recipe, overwrite=True) as temporary:
            temporary.write_text(yaml.safe_dump(values, sort_keys=False, allow_unicode=True), "utf-8")

    @contextmanager
    def logs(self, steps: int) -> Iterator["Logs"]:
        """Both logs, without the steps after `steps`, which a killed run logged and will now take again."""
        from torch.utils.tensorboard import SummaryWriter

        rows = re.findall(rb"(?m)^((\d+),.*\n)", self.log.read_bytes() if self.log.exists() else b"")
        kept = [row for row, step in rows if int(step) <= steps]
        with atomic_file(self.log, overwrite=True) as temporary:
            temporary.write_bytes(b"".join([f"{','.join(_COLUMNS)}\r\n".encode(), *kept]))
        with (
            self.log.open("a", newline="", buffering=1) as file,
            SummaryWriter(self.curves, purge_step=steps + 1, flush_secs=20) as curves,
        ):
            yield Logs(csv.writer(file), curves)

    def _read(self, path: Path) -> dict[str, Any]:
        try:
            with zipfile.ZipFile(path) as archive:  # torch.load would not notice a flipped bit.
                if (member := archive.testzip()) is not None:
                    raise ValueError(member)
            state = torch.load(path, "cpu", weights_only=True)
            version = state["format_version"]
        except PermissionError:
            raise
        except Exception:
            has_other = path == self.checkpoint and self.previous.exists()
            advice = (
                f"delete it to resume from {self.previous.name}"
                if has_other
                else "go on in another folder, with start_from="
            )
            raise ValueError(f"{path} is damaged, and nothing was changed; {advice}") from None
        if version > FORMAT_VERSION:
            raise ValueError(f"{path} has format version {version}, newer than this lfrestore's; upgrade lfrestore")
        return state


@dataclass(frozen=True)
class Logs:
    table: Any
    curves: Any

    def step(self, progress: Progress, learning_rate: float, loss: float) -> None:
        self.table.writerow([progress.steps, f"{progress.seconds:.2f}", f"{learning_rate:.3g}", f"{loss:.6g}"])
        self.curves.add_scalar("training/loss", loss, progress.steps)
        self.curves.add_scalar("training/learning_rate", learning_rate, progress.steps)

    def validation(self, steps: int, scores: dict[str, float], picture: Tensor) -> None:
        for name, value in scores.items():
            self.curves.add_scalar(f"validation/{name}", value, steps)
        self.curves.add_image("validation/centre view", picture, steps)

"""A run's files: its recipe, checkpoints, weights and logs."""

import os
import shutil
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import filelock
import torch
import yaml

from ..utils.paths import STAGING_PREFIX, as_path, atomic_file, check_writable, staging_folder
from ..weights import WeightsRecord, record_metadata
from .recipe import Recipe, recipe_values
from .settings import Settings

FORMAT_VERSION = 1

_BUDGET_KEYS = {"steps", "minutes", "epochs"}
# These may change between the starts of one run, the last few only while it is unfinished.
_FREE_KEYS = {
    "batch",
    "accumulate",
    "compile",
    "validate_every",
    "checkpoint_seconds",
    "licence",
    "backbone",
    "workers",
}
_UNFINISHED_KEYS = {"learning_rate", "clip", "validation", "validation_reference"}


@dataclass
class Progress:
    """Count what a run has done so far.

    Every random number follows from the seed and `steps`, and the learning rate from `steps` and `seconds`.
    `fits` has the mean absolute error and the loss on fixed training patches, at the start and at each validation.
    `training_time` is as in a `WeightsRecord`, and begins with that of the weights that the run started from.
    """

    steps: int = 0
    samples: int = 0
    seconds: float = 0.0
    best: float | None = None
    fits: list[tuple[float, float]] = field(default_factory=list)
    training_time: list[dict[str, Any]] = field(default_factory=list)

    def add_time(self, seconds: float, hardware: dict[str, Any]) -> None:
        """Count `seconds` of training on this `hardware`."""
        if not self.training_time and self.seconds:  # From a checkpoint that did not say.
            self.training_time.append({"device": "not recorded", "seconds": self.seconds})
        if not self.training_time or not hardware.items() <= self.training_time[-1].items():
            self.training_time.append(hardware | {"seconds": 0.0})
        self.training_time[-1]["seconds"] = self.training_time[-1].get("seconds", 0) + seconds
        self.seconds += seconds


class RunFolder:
    """Read and write the files of the run at `path`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.recipe, self.log = path / "recipe.yaml", path / "log.csv"
        self.last, self.best = path / "last.safetensors", path / "best.safetensors"
        self.checkpoint, self.previous = path / "checkpoint.pt", path / "checkpoint.previous.pt"
        self.curves = path / "tensorboard"
        self.settings = Settings({}, torch.nn.Module())
        self._as_found = self._stamp()

    def _stamp(self) -> int | None:
        return self.checkpoint.stat().st_mtime_ns if self.checkpoint.exists() else None

    @property
    def newest(self) -> Path | None:
        """Find the newest checkpoint, if there is one."""
        return next((path for path in (self.checkpoint, self.previous) if path.exists()), None)

    def saved_state(self, overwrite: bool) -> dict[str, Any] | None:
        """Read the checkpoint to resume from, or return None to start afresh. It changes nothing in the folder."""
        newest = self.newest
        check_writable(self.path, overwrite or newest is not None)
        if self.path.is_file():
            raise FileExistsError(f"{self.path} is a file, not a folder; choose another path")
        return None if overwrite or newest is None else self._read(newest)

    def changed_keys(self, saved: dict[str, Any], identity: dict[str, Any], goes_on: bool = True) -> list[str]:
        """List the keys that a resumed run has changed and may change. Any other change is an error."""

        def same(old: Any, new: Any) -> bool:
            paths = isinstance(old, str) and isinstance(new, str)
            return old == new or (paths and as_path(old).resolve() == as_path(new).resolve())

        def refusal(key: str, old: str, new: str) -> FileExistsError:
            return FileExistsError(
                f"{self.path} holds a run with {key}={old}, not {new}; "
                "choose another folder, or start again with overwrite=True (--overwrite)"
            )

        stored = recipe_values(Recipe()) | saved["recipe"]  # A key that is newer than the checkpoint had its default.
        stored["scenes"] = recipe_values(Recipe())["scenes"] | stored["scenes"]
        changed = [key for key in identity if key in stored and not same(stored[key], identity[key])]
        for key in changed:
            if key not in _BUDGET_KEYS | _FREE_KEYS | (_UNFINISHED_KEYS if goes_on else set()):
                raise refusal(key, repr(stored[key]), repr(identity[key]))
        for key, value in self.settings.unchanged().items():
            if (old := saved.get("loss_settings", {}).get(key, value)) != value:
                raise refusal(key, old, value)
        return [key for key in changed if key in _UNFINISHED_KEYS]

    @contextmanager
    def locked(self, resuming: bool) -> Iterator[None]:
        """Lock the folder. Delete what a killed process left and, unless `resuming`, an earlier run's files."""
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

    def write_checkpoint(
        self, identity: dict[str, Any], progress: Progress, train_state: dict[str, Any], record: WeightsRecord
    ) -> None:
        """Write a checkpoint, and keep the one before it."""
        state = {"format_version": FORMAT_VERSION, "recipe": identity, "progress": asdict(progress)}
        state |= {"learner": train_state, "loss_settings": self.settings.unchanged(), "record": record_metadata(record)}
        with staging_folder(self.path) as staging:
            with (staging / self.checkpoint.name).open("wb") as file:
                torch.save(state, file)
                file.flush()
                os.fsync(file.fileno())
            if self.checkpoint.exists():
                self.checkpoint.replace(self.previous)
            (staging / self.checkpoint.name).replace(self.checkpoint)

    def write_recipe(self, values: dict[str, Any], notes: dict[str, Any]) -> None:
        """Write `recipe.yaml`, with `notes` that are no recipe keys as comments."""
        text, comments = (yaml.safe_dump(each, sort_keys=False, allow_unicode=True) for each in (values, notes))
        with atomic_file(self.recipe, overwrite=True) as temporary:
            temporary.write_text(text + "".join(f"# {line}\n" for line in comments.splitlines() if notes), "utf-8")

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

"""Writing files so that a failure or Ctrl-C loses nothing."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PathLike = str | os.PathLike[str]

STAGING_PREFIX = ".lfrestore-"


def as_path(path: PathLike) -> Path:
    return Path(path).expanduser()


def given_name(path: Path) -> str:
    """The last part of a path, even of "." or "..". A link keeps its own name."""
    return Path(os.path.abspath(path)).name  # noqa: PTH100


def check_writable(path: Path, overwrite: bool) -> None:
    """Refuse a path that cannot be written, or that holds something already and is not to be overwritten."""
    home = path if path.is_dir() else next(parent for parent in path.absolute().parents if parent.exists())
    if not home.is_dir() or not os.access(home, os.W_OK):
        raise PermissionError(f"cannot write {path}: {home} is not a writable folder")
    if not overwrite and (any(visible_entries(path)) if path.is_dir() else path.exists()):
        raise FileExistsError(f"{path} exists already; choose another path, or pass overwrite=True (--overwrite)")


def visible_entries(folder: Path) -> Iterator[Path]:
    return (entry for entry in folder.iterdir() if not entry.name.startswith("."))


@contextmanager
def staging_folder(parent: Path) -> Iterator[Path]:
    """A hidden, temporary folder in `parent`, from which finished files can be renamed into place."""
    parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=STAGING_PREFIX, dir=parent) as folder:
        yield Path(folder)


@contextmanager
def atomic_file(path: Path, overwrite: bool) -> Iterator[Path]:
    """A temporary path that becomes `path` if the block succeeds."""
    check_writable(path, overwrite)
    with staging_folder(path.parent) as folder:
        yield folder / path.name
        (folder / path.name).replace(path)

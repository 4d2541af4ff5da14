"""Writing files so that a failure or Ctrl-C loses nothing."""

import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

PathLike = str | os.PathLike[str]

STAGING_PREFIX = ".lfrestore-"
# Finished files on their way into the folder above, and among them the list of those that they replace.
_PENDING, _REPLACED = f"{STAGING_PREFIX}pending", ".replaced"


def as_path(path: PathLike) -> Path:
    """Expand "~". As in a shell, "~name" stays as it is if there is no such user."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def base_name(path: Path) -> str:
    """Return the last part of a path, even of "." or "..". Symbolic links are not followed."""
    return Path(os.path.abspath(path)).name  # noqa: PTH100


def check_writable(path: Path, overwrite: bool) -> None:
    """Refuse a path that cannot be written, or that holds something already and is not to be overwritten."""
    if path.is_symlink() and not path.exists():
        raise FileNotFoundError(f"cannot write {path}: it is a link that leads nowhere; choose another path")
    home = path if path.is_dir() else next(filter(os.path.lexists, path.absolute().parents))
    if not home.is_dir() or not os.access(home, os.W_OK):
        raise PermissionError(f"cannot write {path}: {home} is not a writable folder")
    if not overwrite and (any(visible_entries(path)) if path.is_dir() else path.exists()):
        raise FileExistsError(f"{path} exists already; choose another path, or pass overwrite=True (--overwrite)")


def visible_entries(folder: Path) -> Iterator[Path]:
    """List what is not hidden. If `replace_files` was killed here, list the folder as that would have left it."""
    incoming, replaced = _pending(folder)
    kept = [entry for entry in folder.iterdir() if entry.name not in replaced]
    return (entry for entry in kept + incoming if not entry.name.startswith("."))


def replace_files(folder: Path, old: Iterable[str], finished: Path) -> None:
    """Swap the files named `old` for those in `finished`, a folder on the same disk, all or nothing.

    One rename decides it. The old files then go before the first new one comes, so that no program sees a mix.
    """
    _finish_replacing(folder)
    (finished / _REPLACED).write_bytes(b"\0".join(map(os.fsencode, old)))
    try:
        finished.rename(folder / _PENDING)
        _finish_replacing(folder)
    except KeyboardInterrupt:
        _finish_replacing(folder)
        raise


def _pending(folder: Path) -> tuple[list[Path], set[str]]:
    """Return the files that are yet to be moved into `folder`, and the names that are yet to be removed from it."""
    pending = folder / _PENDING
    if not pending.is_dir() or pending.is_symlink():
        return [], set()
    listing = pending / _REPLACED
    replaced = listing.read_bytes().split(b"\0") if listing.exists() else []
    return [path for path in pending.iterdir() if path != listing], set(map(os.fsdecode, replaced))


def _finish_replacing(folder: Path) -> None:
    pending = folder / _PENDING
    if not pending.is_dir() or pending.is_symlink():
        return
    incoming, replaced = _pending(folder)
    for path in [path for path in folder.iterdir() if path.name in replaced]:
        path.unlink()
    (pending / _REPLACED).unlink(missing_ok=True)
    for path in incoming:
        path.replace(folder / path.name)
    pending.rmdir()


@contextmanager
def staging_folder(parent: Path) -> Iterator[Path]:
    """Yield a hidden, temporary folder in `parent`, from which finished files can be renamed into place."""
    # Not from tempfile: on Windows, its folders pass their owner-only permissions on to what is made in them.
    folder = parent / f"{STAGING_PREFIX}{uuid.uuid4().hex[:12]}"
    try:
        folder.mkdir(parents=True)
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def atomic_file(path: Path, overwrite: bool) -> Iterator[Path]:
    """Yield a temporary path, which is renamed to `path` if the block succeeds."""
    check_writable(path, overwrite)
    with staging_folder(path.parent) as folder:
        yield folder / path.name
        (folder / path.name).replace(path)

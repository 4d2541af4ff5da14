"""Several inputs in one command: working through them."""

import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from .errors import print_error

if TYPE_CHECKING:
    from ..lightfield import LightField

_Run = Callable[["LightField"], "LightField"]


def process_scenes(
    jobs: dict[str, Path], read: Callable[[Path], "LightField"], run: _Run, write: Callable[["LightField", str], None]
) -> None:
    """While one scene runs, read the next and write the last. A bad input is passed over; a failed write ends it."""
    from ..utils.memory import CPU, available_bytes
    from ..utils.progress import progress_bar
    from ..utils.threads import read_ahead

    write = partial(_write_with_metadata, write, jobs)
    if len(jobs) == 1:
        for destination, source in jobs.items():
            write(run(read(source)), destination)
        return
    failed, written = [], None
    with progress_bar("scenes", len(jobs), unit="scene") as bar, ThreadPoolExecutor(1) as writer:
        for index, (destination, reading) in enumerate(read_ahead(lambda out: read(jobs[out]), list(jobs)), 1):
            source, restored = jobs[destination], None
            try:
                restored = _run_by_name(run, reading.result(), source)
            except Exception as error:
                print_error(error, "" if reading.exception() else f"{source}: ")
                failed.append(str(source))
            if written is not None:
                written.result()
            # The last is written here, where Ctrl-C stops it; so is one that leaves no room for another.
            if restored is not None and (index == len(jobs) or 4 * restored.data.nbytes > available_bytes(CPU)):
                write(restored, destination)
            elif restored is not None:
                written = writer.submit(write, restored, destination)
            bar.update()
    if failed:
        raise ValueError(f"{len(failed)} of {len(jobs)} inputs were not restored: {', '.join(failed)}")


def readable_scenes(jobs: dict[str, Path], read: Callable[[Path], "LightField"]) -> Iterator["LightField"]:
    """Read the inputs for a first pass. Those that are bad are left for `process_scenes` to report."""
    from ..utils.progress import progress_bar
    from ..utils.threads import read_ahead

    with progress_bar("measuring", len(jobs), unit="scene") as bar:
        for _, reading in read_ahead(read, list(jobs.values())):
            with suppress(ValueError, OSError, MemoryError):
                reading.result().check_values()
                yield reading.result()
            bar.update()


def _write_with_metadata(
    write: Callable[["LightField", str], None], jobs: dict[str, Path], light_field: "LightField", destination: str
) -> None:
    """Write a result. A photograph that stays one keeps its EXIF and colour profile."""
    from ..io.dispatch import format_of
    from ..io.metadata import add_metadata, read_metadata
    from ..utils.paths import as_path

    source, metadata = jobs[destination], None
    if light_field.grid == (1, 1) and format_of(source) == format_of(destination) == "image":
        with _warning_of_loss(destination):
            metadata = read_metadata(as_path(source))  # First, since the result may replace it.
    write(light_field, destination)
    if metadata is not None:
        with _warning_of_loss(destination):
            add_metadata(as_path(destination), *metadata)


@contextmanager
def _warning_of_loss(destination: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        warnings.warn(f"{destination} is written without its EXIF and colour profile: {error}", stacklevel=1)


def _run_by_name(run: _Run, light_field: "LightField", source: Path) -> "LightField":
    """Restore a scene, and put its name before any note on its orientation."""
    from ..inference import OrientationWarning

    with warnings.catch_warnings(record=True) as notes:
        restored = run(light_field)
    for note in notes:
        warnings.warn(
            f"{source}: {note.message}" if note.category is OrientationWarning else note.message, stacklevel=1
        )
    return restored

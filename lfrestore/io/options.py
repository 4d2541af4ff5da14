"""What a caller can say about a file, for the things that the file does not say itself."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..utils.axes import central_slices
from ..utils.suggest import unknown_name

IMAGE_LAYOUTS = ("mosaic", "macropixel")


@dataclass(frozen=True)
class ReadOptions:
    """The keywords of `load`, checked. Each format uses those that apply to it."""

    views: tuple[int, int] | None = None
    grid: tuple[int, int] | None = None
    layout: str | None = None
    axes: str | None = None
    key: str | None = None
    peak: float | None = None

    def __post_init__(self) -> None:
        if self.grid is not None and (np.shape(self.grid) != (2,) or min(self.grid) < 1):
            raise ValueError(f"grid= (--grid) must be a pair (U, V) of positive numbers, got {self.grid!r}")
        if self.grid is not None:
            object.__setattr__(self, "grid", tuple(self.grid))
        if self.layout not in (None, *IMAGE_LAYOUTS):
            raise unknown_name("layout", str(self.layout), IMAGE_LAYOUTS)
        if self.peak is not None and not 0 < self.peak < np.inf:
            raise ValueError(f"peak= (--peak) is the stored value of white, a positive number; got {self.peak}")

    def window(self, grid: tuple[int, int], path: Path) -> tuple[slice, slice]:
        """The rows and columns to read, of a file that holds `grid`."""
        with named(path):
            if self.grid is not None and self.grid != grid:
                raise ValueError(f"it holds a {grid[0]}x{grid[1]} grid, not {self.grid}; leave grid= (--grid) out")
            return central_slices(grid, self.views)


@contextmanager
def named(path: Path) -> Iterator[None]:
    """Put the file's name before the errors of code that does not know it."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


@contextmanager
def damage_reported(path: Path, kind: str) -> Iterator[None]:
    """For calls into a format's library, which may raise anything on a broken file."""
    try:
        yield
    except (PermissionError, FileNotFoundError, MemoryError):
        raise
    except Exception as error:
        detail = " ".join(str(error).split())[:120]
        raise ValueError(f"{path} is damaged, cut short, or not {kind} file ({detail})") from None

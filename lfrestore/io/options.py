"""The options of `load`, and error messages that name the file."""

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
        """Return the rows and columns of views to read from a file that holds `grid`."""
        with naming_file(path):
            if self.grid is not None and self.grid != grid:
                raise ValueError(f"it holds a {grid[0]}x{grid[1]} grid, not {self.grid}; leave grid= (--grid) out")
            return central_slices(grid, self.views)


@contextmanager
def naming_file(path: Path) -> Iterator[None]:
    """Prefix the file's name to errors that are raised inside the block."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


@contextmanager
def reporting_damage(path: Path, kind: str) -> Iterator[None]:
    """Report whatever a format's library raises inside the block as a damaged file."""
    try:
        yield
    except (PermissionError, FileNotFoundError, MemoryError):
        raise
    except Exception as error:
        detail = " ".join(str(error).split())[:120]
        raise ValueError(f"{path} is damaged, cut short, or not {kind} file ({detail})") from None

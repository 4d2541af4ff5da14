"""Angular super-resolution: new views between the given ones."""

from collections.abc import Mapping

import torch
from torch import Tensor

from ..degradations import DegradationLike
from ..degradations.faint_noise import add_faint_noise
from ..metrics import psnr, ssim
from ..ops.blur import gaussian_blur
from ..utils.random import BatchRandom
from .base import Batch, Clean, Grid, Score, Task

_METRICS: Mapping[str, Score] = {"psnr": psnr, "ssim": ssim}
_USUAL_VIEWS = 7


class NewViews(Task):
    """Make a denser grid of views, which holds the given ones evenly spaced. Scored on the luma of the new views.

    Args:
        to_views: the output's (U, V). By default an axis of 2, 3 or 4 views gets 7, and any other gets one new view
            between each two.
        views: the (U, V) of the inputs that it makes from dense scenes.

    Example:
        >>> NewViews().output_grid((1, 2)), NewViews((5, 9)).output_grid((3, 3))
        ((1, 7), (5, 9))
    """

    name = "new_views"
    color = "any"
    fewest_views = 2
    scores_luma = needs_depth_order = True
    metrics = _METRICS
    protocols = ("distgasr", "full-frame")
    test_views = (2, 2)

    def __init__(self, to_views: Grid | None = None, views: Grid = (2, 2)) -> None:
        self.to_views, self.views = to_views, views

    def with_grids(self, views: Grid | None = None, to_views: Grid | None = None) -> Task:
        """Return the task for these grids."""
        return NewViews(to_views or self.to_views, views or self.views)

    def output_grid(self, grid: Grid) -> Grid:
        """Return `to_views`, or raise `ValueError` if it does not hold the views of `grid` evenly spaced."""
        if max(grid) < 2:
            raise ValueError("new views lie between the given ones, which takes two views or more; got 1x1")
        if self.to_views is None:
            rows, columns = (_USUAL_VIEWS if _holds(_USUAL_VIEWS, n) else 2 * n - 1 for n in grid)
            return rows, columns
        if not all(map(_holds, self.to_views, grid)):
            fitting = ", ".join("x".join(str((n - 1) * step + 1) for n in grid) for step in (2, 3, 4))
            raise ValueError(
                f"{self.to_views[0]}x{self.to_views[1]} views cannot hold the given {grid[0]}x{grid[1]} evenly spaced, "
                f"from corner to corner; use a to_views= (--to-views) such as {fitting}, or take fewer with views= "
                "(--views)"
            )
        return self.to_views

    def given_views(self, grid: Grid) -> tuple[slice, slice]:
        """Return the evenly spaced rows and columns that hold the given views."""
        return given_places(grid, self.output_grid(grid))

    def default_degradation(self, scale: int) -> DegradationLike:
        """Leave the given views as they are."""
        return []

    def input_views(self, views: Tensor) -> Tensor:
        """Pick the given views."""
        return views[:, *given_places(self.views, (views.shape[1], views.shape[2]))]

    def make_batch(self, clean: Clean) -> Batch:
        """Pick the given views. Rendered ones get noise, and their (B, U, V, H, W) disparity comes third."""
        given = self.input_views(clean.views)
        if clean.rendered:
            given = add_faint_noise(given, clean.dice, share=0.8, levels=(8e-4, 1.2e-2))
            given = given + _grain(given, clean.dice)
        if clean.view_disparity is None:
            return given, clean.views
        return given, clean.views, self.input_views(clean.view_disparity)


def given_places(given: Grid, grid: Grid) -> tuple[slice, slice]:
    """Return the rows and columns of a dense `grid` that hold the `given` views."""
    rows, columns = (slice(None, None, max(1, (m - 1) // max(1, n - 1))) for n, m in zip(given, grid, strict=True))
    return rows, columns


def _grain(views: Tensor, random: BatchRandom) -> Tensor:
    """Draw a dim capture's noise for some scenes. Demosaicing leaves it grey, and spread over neighbouring pixels."""
    noise = add_faint_noise(torch.zeros_like(views[:, :, :, :1]), random, share=0.25, levels=(8e-3, 4e-2))
    return gaussian_blur(noise, 0.5)


def _holds(count: int, given: int) -> bool:
    return count == 1 if given == 1 else count >= given and (count - 1) % (given - 1) == 0

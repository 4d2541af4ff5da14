"""What a model declares about itself, so that `restore` can run any model."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, get_args

import torch
from torch import Tensor

from ..tasks import Task, get_task, task_names
from ..tasks.base import Color
from ..utils.axes import checked_grid

Precision = Literal["fp32", "fp16", "bf16"]

BASICLFSR_PATCH, BASICLFSR_MARGIN = 32, 8


@dataclass(frozen=True)
class ModelSpec:
    """Declare a model's task and limits. Pass the fields to `register_model`, or set a `spec` attribute on the model.

    Attributes:
        task: the name of a `Task`. "super_resolution", "underwater" and "paired" map a light field to a light field,
            and "disparity" maps it to (B, H, W).
        scale: the output's size over the input's. None takes the model's `scale` argument, or measures it.
        color: the model takes BT.601 "luma", "rgb", or "any" channels as they come. None means the task's: luma
            for super-resolution and disparity, and RGB otherwise.
        value_range: the values that stand for 0 and 1 in the model's input and output.
        size_multiple: H and W are padded to a multiple of this.
        grid: the only (U, V) that the model takes, or None for any.
        tile_margin: input pixels of context on each side of a tile.
        precisions: those that cost no quality. On a GPU, the first is the default.
        working_values: how many values the model holds at its peak for each pixel of each input view.
        patch: the model is only shown squares of this side, mirrored past the frame's edge, of which all but the
            `tile_margin` is kept. None lets it see tiles of any size.
        probe: what `frame_mean` is estimated on when the frame is tiled: "patches" of it, for means of features, or
            a "thumbnail" of every n-th pixel, for means of colours. A model with a `frame_statistics(x)` method, which
            makes the same `frame_mean` calls cheaply, gets the exact means instead.
        blend: fade tiles into each other across their margins, for a model that sees further than its margin.
        tiled: False for a model that must see the whole frame, and bounds its own memory.
        uses_parallax: False for a model that treats each view alone, which no order of the views can mislead.
        disparity_range: what a disparity model can find. Where a capture goes beyond it, `restore` runs the model
            again on refocused views. None runs it once.
        to_views: the (U, V) that a "new_views" model makes, unless `restore`, `evaluate` or `train` asks for another.
        takes_to_views: the model makes any grid, and is called as `model(x, to_views=(U, V))`.

    Raises:
        ValueError: the task is unknown, or a field is out of its range.

    Example:
        >>> ModelSpec("super_resolution", scale=2, tile_margin=8).color
        'luma'
    """

    task: str = "super_resolution"
    scale: int | None = None
    color: Color | None = None
    value_range: tuple[float, float] = (0.0, 1.0)
    size_multiple: int = 1
    grid: tuple[int, int] | None = None
    tile_margin: int = 16
    precisions: tuple[Precision, ...] = ("fp32",)
    working_values: int = 2048
    patch: int | None = None
    probe: Literal["patches", "thumbnail"] = "patches"
    blend: bool = False
    tiled: bool = True
    uses_parallax: bool = True
    disparity_range: tuple[float, float] | None = None
    to_views: tuple[int, int] | None = None
    takes_to_views: bool = False

    def __post_init__(self) -> None:
        if self.task not in (names := task_names()):
            raise ValueError(f"task must be one of {', '.join(names)}, or from register_task; got {self.task!r}")
        if self.color is None:
            object.__setattr__(self, "color", get_task(self.task).color)
        if self.color not in get_args(Color):
            raise ValueError(f"color must be one of {', '.join(get_args(Color))}; got {self.color!r}")
        if not self.precisions or not set(self.precisions) <= set(get_args(Precision)):
            raise ValueError(f"precisions must be some of {', '.join(get_args(Precision))}; got {self.precisions!r}")
        if self.scale is not None and (not isinstance(self.scale, int) or self.scale < 1):
            raise ValueError(f"scale must be a whole number of 1 or more, got {self.scale!r}")
        if self.size_multiple < 1 or self.tile_margin < 0 or self.value_range[0] >= self.value_range[1]:
            raise ValueError(f"expected size_multiple >= 1, tile_margin >= 0 and a rising value_range, got {self}")
        if self.disparity_range is not None and not self.disparity_range[0] < self.disparity_range[1]:
            raise ValueError(f"expected a rising disparity_range, got {self.disparity_range}")
        if self.patch is not None and self.patch <= 2 * self.tile_margin:
            raise ValueError(f"a patch of {self.patch} keeps nothing inside a tile_margin of {self.tile_margin}")

    def get_task(self) -> Task:
        """Return the model's task, set to make `to_views`."""
        return get_task(self.task).with_grids(to_views=self.to_views)

    def with_to_views(self, to_views: tuple[int, int] | None) -> "ModelSpec":
        """Return the spec for a caller's `to_views`, or raise `ValueError` if the model cannot make that grid."""
        if to_views is None:
            return self
        asked = replace(self, to_views=checked_grid(to_views, "to_views"))
        asked.get_task()
        if self.to_views is not None and not self.takes_to_views and tuple(self.to_views) != asked.to_views:
            raise ValueError(f"this model makes {self.to_views} views only, got {asked.to_views}; leave to_views= out")
        return asked

    def check_grid(self, grid: tuple[int, ...]) -> None:
        """Raise a `ValueError` if the model does not take this (U, V)."""
        if self.grid is not None and tuple(grid) != tuple(self.grid):
            rows, columns = self.grid
            fits = grid[0] >= rows and grid[1] >= columns
            advice = "take the central ones with" if fits else "use another model: there are too few for"
            raise ValueError(
                f"this model takes {rows}x{columns} views, got {grid[0]}x{grid[1]}; "
                f"{advice} views=({rows}, {columns}) (--views {rows}x{columns})"
            )

    def run(self, model: Callable[..., Tensor], x: Tensor) -> Tensor:
        """Call `model` on (B, U, V, C, H, W) values in [0, 1] of any size, minding its range and size multiple."""
        height, width = x.shape[-2:]
        for dim in (-2, -1):
            if extra := -x.shape[dim] % self.size_multiple:
                edge_repeated = torch.arange(x.shape[dim] + extra, device=x.device).clamp(max=x.shape[dim] - 1)
                x = x.index_select(dim, edge_repeated)
        low, high = self.value_range
        rescaled = (low, high) != (0, 1)
        task = self.get_task()
        keywords = {"to_views": task.output_grid((x.shape[1], x.shape[2]))} if self.takes_to_views else {}
        y = model(x * (high - low) + low if rescaled else x, **keywords)
        scale = self.scale or max(1, y.shape[-1] // x.shape[-1])
        expected = task.output_shape(x.shape, scale)
        if y.shape != expected:
            raise ValueError(
                f"a {self.task} model must turn shape {tuple(x.shape)} into {expected}, got {tuple(y.shape)}"
            )
        y = y[..., : height * scale, : width * scale].to(x.dtype)
        return (y - low) / (high - low) if rescaled and task.outputs_views else y

"""What a source of training batches is asked for, and the source that renders them.

A source works in two steps. `fetch` does whatever waits on a disk, and can run ahead in a thread. The function that it
returns does the rest on the device. Both depend on the dice alone.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from ..registry.spec import ModelSpec
from ..tasks import Batch, Clean, get_task
from ..utils.random import BatchRandom
from .synthetic.renderer import Scenes, SceneSettings, render

Grid = tuple[int, int]


@dataclass(frozen=True)
class SampleSpec:
    """What a model is to be fed.

    Attributes:
        spec: the model's, with its scale stated.
        patch: the input's side.
        reverse_views: reverse both angular axes of half the scenes, since cameras number their views either way.
        degradation: makes a batch from clean scenes, in place of the task's own way.
    """

    spec: ModelSpec
    patch: int
    reverse_views: bool = True
    degradation: Callable[[Clean], Batch] | None = None

    @property
    def make_batch(self) -> Callable[[Clean], Batch]:
        return self.degradation or get_task(self.spec.task).batch_maker(self.scale)

    @property
    def scale(self) -> int:
        return self.spec.scale or 1

    @property
    def luma(self) -> bool:
        return self.spec.color == "luma"


class RenderedSource:
    """Endless scenes."""

    patches_an_epoch = 0

    def __init__(self, order: SampleSpec, textures: Tensor, settings: SceneSettings, description: str) -> None:
        self.order, self.settings, self.description = order, settings, description
        self.make_batch = order.make_batch
        self.textures = textures.mean(1, keepdim=True) if order.luma else textures

    def fetch(self, dice: BatchRandom, grid: Grid) -> Callable[[], Batch]:
        return lambda: self.batch_from(self.render(dice, grid), dice)

    def render(self, dice: BatchRandom, grid: Grid) -> Scenes:
        order = self.order
        return render(dice, grid, (order.patch * order.scale,) * 2, self.textures, self.settings, order.luma)

    def batch_from(self, scenes: Scenes, dice: BatchRandom) -> Batch:
        order, grid = self.order, scenes.views.shape[1:3]
        batch = self.make_batch(Clean(scenes.views, scenes.center_disparity, order.scale, dice, rendered=True))
        # Reversed, an even grid has another centre view.
        opposite = scenes.disparity[:, (grid[0] - 1) // 2, (grid[1] - 1) // 2]
        return half_reversed(batch, dice, opposite) if order.reverse_views else batch


def half_reversed(batch: Batch, dice: BatchRandom, disparity: Tensor | None = None) -> Batch:
    """Both angular axes reversed in half the scenes, where nearer things then have the lower disparities.

    `disparity` is that of the view that reversing brings to the centre, if that is another view.
    """
    chosen = dice.chance(0.5)

    def either(x: Tensor) -> Tensor:
        reverse = x.flip(1, 2) if x.ndim == 6 else -(x if disparity is None else disparity)
        return torch.where(chosen.view(-1, *[1] * (x.ndim - 1)), reverse, x)

    return tuple(map(either, batch))

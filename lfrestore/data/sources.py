"""What a source of training batches is asked for, and the source that renders them.

A source works in two steps. `fetch` does whatever waits on a disk, and can run ahead in a thread. The function that it
returns does the rest on the device. Both depend on the dice alone.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from ..spec import ModelSpec
from .dice import Dice
from .renderer import SceneSettings, render
from .tasks import Batch, Clean, batch_maker

Grid = tuple[int, int]


@dataclass(frozen=True)
class Order:
    """What a model is to be fed.

    Attributes:
        spec: the model's, with its scale stated.
        patch: the input's side.
        reverse_views: reverse both angular axes of half the scenes, since cameras number their views either way.
    """

    spec: ModelSpec
    patch: int
    reverse_views: bool = True

    @property
    def scale(self) -> int:
        return self.spec.scale or 1

    @property
    def luma(self) -> bool:
        return self.spec.color == "luma"


class RenderedSource:
    """Endless scenes."""

    patches_an_epoch = 0

    def __init__(self, order: Order, textures: Tensor, settings: SceneSettings, description: str) -> None:
        self.order, self.settings, self.description = order, settings, description
        self.make_batch = batch_maker(order.spec.task)
        self.textures = textures.mean(1, keepdim=True) if order.luma else textures

    def fetch(self, dice: Dice, grid: Grid) -> Callable[[], Batch]:
        return lambda: self._rendered(dice, grid)

    def _rendered(self, dice: Dice, grid: Grid) -> Batch:
        order = self.order
        scenes = render(dice, grid, (order.patch * order.scale,) * 2, self.textures, self.settings, order.luma)
        batch = self.make_batch(Clean(scenes.views, scenes.center_disparity, order.scale, dice, rendered=True))
        # Reversed, an even grid has another centre view.
        opposite = scenes.disparity[:, (grid[0] - 1) // 2, (grid[1] - 1) // 2]
        return half_reversed(batch, dice, opposite) if order.reverse_views else batch


def half_reversed(batch: Batch, dice: Dice, disparity: Tensor | None = None) -> Batch:
    """Both angular axes reversed in half the scenes, where nearer things then have the lower disparities.

    `disparity` is that of the view that reversing brings to the centre, if that is another view.
    """
    chosen = dice.chance(0.5)

    def either(x: Tensor) -> Tensor:
        reverse = x.flip(1, 2) if x.ndim == 6 else -(x if disparity is None else disparity)
        return torch.where(chosen.view(-1, *[1] * (x.ndim - 1)), reverse, x)

    return either(batch[0]), either(batch[1])

"""Training batches from the renderer: (input, target) pairs for each task, on the textures' device."""

import torch
from torch import Tensor

from .dice import Dice
from .renderer import SceneSettings, render
from .tasks import Batch, Clean, get_task


class SyntheticBatches:
    def __init__(self, textures: Tensor, settings: SceneSettings, patch: int, luma: bool) -> None:
        self.textures = textures.mean(1, keepdim=True) if luma else textures
        self.settings, self.patch, self.luma = settings, patch, luma

    def draw(self, task: str, count: int, grid: tuple[int, int], seed: int, scale: int) -> Batch:
        dice = Dice(seed, count, self.textures.device)
        scenes = render(dice, grid, (self.patch * scale,) * 2, self.textures, self.settings, self.luma)
        reverse = dice.chance(0.5, 1, 1)
        views = torch.where(reverse[..., None, None, None], scenes.views.flip(1, 2), scenes.views)
        disparity = torch.where(
            reverse, -scenes.disparity[:, (grid[0] - 1) // 2, (grid[1] - 1) // 2], scenes.center_disparity
        )
        return get_task(task).make_batch(Clean(views, disparity, scale, dice, True))  # type: ignore[misc]

"""Training batches from the renderer: (input, target) pairs for each task, on the textures' device."""

import torch
from torch import Tensor

from ..ops import resize
from .renderer import Dice, Scenes, SceneSettings, render_scenes

Batch = tuple[Tensor, Tensor]


class SyntheticBatches:
    """Endless scenes whose input views are `patch` pixels square. A batch depends on its seed alone."""

    def __init__(self, textures: Tensor, settings: SceneSettings, patch: int, luma: bool) -> None:
        self.textures = textures.mean(1, keepdim=True) if luma else textures
        self.settings, self.patch, self.luma = settings, patch, luma

    def super_resolution(self, count: int, grid: tuple[int, int], seed: int, scale: int) -> Batch:
        """Shrunken and original views. Noise enters before shrinking, as in a benchmark, or after, as in a camera."""
        dice = Dice(seed + 1, self.textures.device)
        sharp = _noisy(self._scenes(count, grid, seed, scale).views, dice, share=0.3, levels=(1e-3, 1.5e-2))
        return _noisy(resize(sharp, 1 / scale), dice, share=0.25, levels=(2e-4, 8e-3)), sharp

    def disparity(self, count: int, grid: tuple[int, int], seed: int, scale: int) -> Batch:
        """Views and the centre view's disparity."""
        scenes = self._scenes(count, grid, seed, scale)
        noisy = _noisy(scenes.views, Dice(seed + 1, self.textures.device), share=0.7, levels=(5e-4, 2e-2))
        return noisy, scenes.center_disparity

    def _scenes(self, count: int, grid: tuple[int, int], seed: int, scale: int) -> Scenes:
        size = (self.patch * scale,) * 2
        views, disparity = render_scenes(
            count, grid, size, seed=seed, textures=self.textures, settings=self.settings, luma=self.luma
        )
        # Cameras number their views either way. Reversing both axes makes nearer things the lower disparities.
        half = slice(seed // 2 % 2, None, 2)
        views[half], disparity[half] = views[half].flip(1, 2), -disparity[half].flip(1, 2)
        return Scenes(views, disparity)


def _noisy(views: Tensor, dice: Dice, share: float, levels: tuple[float, float]) -> Tensor:
    level = dice.log_uniform(*levels, len(views)) * dice.chance(share, len(views))
    seed = int(torch.randint(2**62, (), generator=dice.generator))
    noise = torch.randn(views.shape, device=views.device, generator=torch.Generator(views.device).manual_seed(seed))
    return torch.addcmul(views, noise, level.view(-1, 1, 1, 1, 1, 1))

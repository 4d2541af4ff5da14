"""Disparity estimation."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from ..degradations import Camera, Degradation
from ..degradations.faint_noise import add_faint_noise
from ..lightfield import LightField
from ..metrics import badpix, mse_x100
from ..utils.random import BatchRandom
from .base import Batch, Clean, Score, Task

_METRICS: Mapping[str, Score] = {"badpix": badpix, "mse_x100": mse_x100}
_CAMERA = Camera(blur=(-0.2, 0.9), noise=(1, 14), defects=0.005, vignetting=0, jpeg=0)


class Disparity(Task):
    """Estimate the centre view's (B, H, W) disparity. Scored as the HCI benchmark does."""

    name = "disparity"
    color = "luma"
    outputs_views = False
    fewest_views = 2
    metrics = _METRICS
    lower_is_better = True

    def output_shape(self, shape: Sequence[int], scale: int) -> tuple[int, ...]:
        """Return (B, H, W)."""
        return shape[0], shape[4] * scale, shape[5] * scale

    def target(self, clean: Clean) -> Tensor:
        """Return the true disparity."""
        if clean.disparity is None:
            raise ValueError("it has no true disparity; expected disparity.pfm or gt_disp_lowres.pfm beside the views")
        return clean.disparity

    def make_batch(self, clean: Clean) -> Batch:
        """Take the views as they are. Rendered ones get a camera's faults or, if they are luma, faint noise."""
        if not clean.rendered:
            return clean.views, self.target(clean)
        if clean.views.shape[3] == 1:
            return add_faint_noise(clean.views, clean.dice, share=0.7, levels=(5e-4, 2e-2)), self.target(clean)
        return _captured(clean.views, clean.dice), self.target(clean)

    def training_scene(self, scene: LightField, scale: int, degradation: Degradation | None = None) -> LightField:
        """Refuse a scene whose true disparity is missing or has holes."""
        if (truth := scene.true_disparity) is None or not truth.isfinite().all():
            raise ValueError("it has no complete true disparity to learn from")
        return LightField(scene.data, truth.float())

    def test_pair(
        self, scene: LightField, scale: int, seed: int, degradation: Degradation | None = None
    ) -> tuple[Tensor, Tensor]:
        """Refuse a scene whose disparity is an estimate."""
        if scene.disparity_estimated:
            raise ValueError("its disparity is an estimate; expected the true one, as gt_disp_lowres.pfm")
        return super().test_pair(scene, scale, seed, degradation)


def _captured(views: Tensor, dice: BatchRandom) -> Tensor:
    """Leave three scenes in ten almost clean, and give the others Gaussian noise or a `Camera`'s blur and noise."""
    each = (1,) * 5
    views = views * torch.where(dice.chance(0.4, *each), dice.log_uniform(0.3, 1, *each), 1)
    kind = dice.uniform(0, 1, *each)
    level = torch.where(kind < 0.3, dice.log_uniform(0.05, 1.5, *each), dice.log_uniform(2, 20, *each)) / 255
    gaussian = torch.addcmul(views, dice.noise_like(views), level)
    # What is left of vignetting once the views' exposures have been evened out.
    uneven = 1 + dice.normal(*views.shape[1:3], 1, 1, 1) * dice.log_uniform(0.001, 0.02, *each)
    noisy = torch.where(kind < 0.65, gaussian, _CAMERA.apply(views * uneven, dice, None))
    return (noisy.clamp(0, 1) * 255).round() / 255

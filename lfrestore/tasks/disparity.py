"""Disparity estimation."""

from collections.abc import Mapping, Sequence

from torch import Tensor

from ..degradations import Degradation
from ..degradations.faint_noise import add_faint_noise
from ..lightfield import LightField
from ..metrics import badpix, mse_x100
from .base import Batch, Clean, Score, Task

_METRICS: Mapping[str, Score] = {"badpix": badpix, "mse_x100": mse_x100}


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
        """Take the views as they are. Rendered ones get faint noise."""
        if clean.rendered:
            return add_faint_noise(clean.views, clean.dice, share=0.7, levels=(5e-4, 2e-2)), self.target(clean)
        return clean.views, self.target(clean)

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

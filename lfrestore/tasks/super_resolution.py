"""Spatial super-resolution, and the protocols that score its models on blurred or noisy views."""

import math
from collections.abc import Mapping
from dataclasses import replace

from torch import Tensor

from ..degradations import Degradation, Downsample
from ..degradations.base import steps_of
from ..degradations.faint_noise import add_faint_noise
from ..lightfield import LightField
from ..metrics import psnr, ssim
from ..ops import resize
from ..ops.color import as_rgb
from .base import RGB_METRICS, Batch, Clean, Score, Task

_LUMA_METRICS: Mapping[str, Score] = {"psnr": psnr, "ssim": ssim}


class SuperResolution(Task):
    """Enlarge every view by the model's scale. Scored on unclamped luma, as BasicLFSR does."""

    name = "super_resolution"
    color = "luma"
    upsamples = brightens = scores_luma = True
    metrics: Mapping[str, Score] = _LUMA_METRICS
    protocols: tuple[str, ...] = ("basiclfsr", "full-frame")
    test_views = (5, 5)

    def default_degradation(self, scale: int) -> Degradation:
        """Downsample bicubically."""
        return Downsample(scale)

    def make_batch(self, clean: Clean) -> Batch:
        """Downsample the views. Rendered ones also get faint noise."""
        if not clean.rendered:
            return super().make_batch(clean)
        # Noise enters before downsampling, as in a benchmark, or after, as in a camera.
        sharp = add_faint_noise(clean.views, clean.dice, share=0.3, levels=(1e-3, 1.5e-2))
        return add_faint_noise(resize(sharp, 1 / clean.scale), clean.dice, share=0.25, levels=(2e-4, 8e-3)), sharp

    def for_degradation(self, degradation: Degradation) -> Task:
        """Score on RGB if the views keep their size, and as LF-DMnet does if they are more than downsampled."""
        if degradation.scale == 1:
            return _SameSize()
        return self if all(isinstance(step, Downsample) for step in steps_of(degradation)) else _Blind()

    def size_multiple(self, scale: int) -> int:
        """Crop as BasicLFSR does."""
        from ..io.basiclfsr import SIZE_MULTIPLE  # Building a model must not load h5py and OpenCV.

        return math.lcm(SIZE_MULTIPLE, scale)


class _Blind(SuperResolution):
    protocols = ("lf-dmnet", "full-frame")

    def test_pair(
        self, scene: LightField, scale: int, seed: int, degradation: Degradation | None = None
    ) -> tuple[Tensor, Tensor]:
        # BasicLFSR's generated files hold luma alone, on which noise would be stronger than on three channels.
        return super().test_pair(replace(scene, data=as_rgb(scene.data)), scale, seed, degradation)


class _SameSize(SuperResolution):
    scores_luma = False
    metrics = RGB_METRICS
    protocols = ("full-frame",)

    def size_multiple(self, scale: int) -> int:
        return 1

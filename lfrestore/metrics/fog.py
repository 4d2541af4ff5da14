"""FADE, Choi, You and Bovik's perceptual density of fog (2015), which CCF is built on."""

import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor

from ..ops.blur import gaussian_kernel1d, window_sum
from ..ops.color import rgb_to_grey
from ..ops.tensors import cropped_to_multiple
from ..utils.paths import PathLike, as_path

_PATCH = 8
_ENERGY_SIGMA, _SEMISATURATION = 3.25, 0.1
_NOISE_FLOORS = (0.2353, 0.2287, 0.0528)  # Of contrast energy: grey, yellow-blue and red-green.


class FogModel:
    """The mean and covariance of twelve features in clear and in foggy photographs, from FADE's own files."""

    def __init__(self, folder: PathLike) -> None:
        import scipy.io

        self.gaussians = []
        for kind in ("fogfree", "foggy"):
            path = as_path(folder) / f"natural_{kind}_image_features_ps8.mat"
            if not path.is_file():
                raise FileNotFoundError(f"no {path.name} in {folder}; it comes with FADE's release, from LIVE")
            stored = scipy.io.loadmat(str(path))
            self.gaussians.append([torch.tensor(stored[f"{part}_{kind}param"]) for part in ("mu", "cov")])

    def density(self, x: Tensor) -> Tensor:
        """Estimate the (N,) fog density of (N, 3, H, W) images with levels from 0 to 255."""
        whole = cropped_to_multiple(x, _PATCH)
        features = _features(whole.cpu().double()).log1p()
        own_variance = _variance(features, features.isfinite())[..., None, None]
        distances = []
        for mean, covariance in self.gaussians:
            gap = (mean - features)[..., None]
            solved = torch.linalg.solve_ex((covariance + own_variance) / 2, gap).result
            distances.append((gap * solved).sum((-2, -1)).sqrt().nanmean(1))
        return (distances[0] / (distances[1] + 1)).nan_to_num(0).to(x)


def blocks(x: Tensor, side: int) -> Tensor:
    """Cut (N, C, H, W) into (N, C, blocks, side²). Incomplete blocks are dropped."""
    whole = cropped_to_multiple(x, side)
    return rearrange(whole, "n c (y p) (x q) -> n c (y x) (p q)", p=side, q=side)


def opponents(x: Tensor) -> Tensor:
    """Convert (N, 3, H, W) RGB to the two opponent channels, red-green and yellow-blue."""
    red, green, blue = x.unbind(1)
    return torch.stack([red - green, (red + green) / 2 - blue], 1)


def _features(x: Tensor) -> Tensor:
    """Compute FADE's twelve features, as (N, patches, 12)."""

    def local_mean(image: Tensor) -> Tensor:
        window = gaussian_kernel1d(7 / 6, 3)
        return window_sum(window_sum(F.pad(image, [3] * 4, mode="replicate"), 2, window), 3, window)

    grey = rgb_to_grey(x).round()
    mean = local_mean(grey)
    deviation = (local_mean(grey**2) - mean**2).abs().sqrt()
    normalised = (grey - mean) / (deviation + 1)
    pairs, levels, colors = (blocks(part, _PATCH) for part in (normalised * normalised.roll(1, 2), grey, opponents(x)))
    low, high = x.aminmax(dim=1, keepdim=True)
    energy = _contrast_energy(torch.cat([rgb_to_grey(x), opponents(x).flip(1)], 1))
    shares = (levels[..., None] == levels[..., None, :]).sum(-1) / _PATCH**2
    features = [
        blocks(normalised, _PATCH).var(3),
        _variance(pairs, pairs >= 0),
        _variance(pairs, pairs <= 0),
        blocks(torch.cat([deviation, deviation / mean, energy], 1), _PATCH).mean(3),
        -shares.log2().mean(3),
        blocks(torch.cat([low / 255, (high - low) / high.clamp(min=1)], 1), _PATCH).mean(3),
        colors.var(3).sum(1, keepdim=True).sqrt() + 0.3 * colors.mean(3).square().sum(1, keepdim=True).sqrt(),
    ]
    return torch.cat(features, 1).mT


def _variance(x: Tensor, counted: Tensor) -> Tensor:
    """Compute the variance of the `counted` values along the last axis: zero for one value, and NaN for none."""
    count = counted.sum(-1)
    mean = torch.where(counted, x, 0).sum(-1) / count
    return torch.where(counted, x - mean[..., None], 0).square().sum(-1) / (count - 1).clamp(min=1) + 0 * mean


def _contrast_energy(x: Tensor) -> Tensor:
    places = torch.arange(20, dtype=x.dtype) - 3 * _ENERGY_SIGMA
    curvature = (places**2 - _ENERGY_SIGMA**2) * (-0.5 * (places / _ENERGY_SIGMA) ** 2).exp()
    curvature -= curvature.mean()
    taps = (curvature / (0.5 * places**2 * curvature).sum()).flip(0).tolist()
    across = window_sum(F.pad(x, [9, 10, 0, 0], mode="replicate"), 3, taps)
    down = window_sum(F.pad(x, [0, 0, 9, 10], mode="replicate"), 2, taps)
    contrast = torch.hypot(across, down)
    peak = contrast.amax((2, 3), keepdim=True)
    response = contrast * peak / (contrast + _SEMISATURATION * peak).clamp(min=1e-12)
    return (response - x.new_tensor(_NOISE_FLOORS)[:, None, None]).clamp(min=0)

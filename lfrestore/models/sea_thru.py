"""Sea-thru (Akkaynak and Treibitz, CVPR 2019), with distances from a light field's own parallax."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..geometry.nearness import estimate_nearness
from ..ops.tensors import center_view
from ..registry.models import register_model
from .levels import shared

_CLUSTERS, _DARKEST, _ILLUMINANT_FACTOR = 10, 0.01, 2.0
_TABLE, _MOST_SAMPLES = 256, 2**16
_LEAST_LIGHT = 2e-3


@register_model("sea_thru", "underwater", scale=1, tiled=False)
class SeaThru(nn.Module):
    """Removes backscatter and attenuation that are fitted, as functions of distance, to the centre view.

    In linear light, `J = (I - B(z))·exp(β(z)·z)`, and then the grey-world white balance. B is fitted to the darkest
    hundredth of the pixels at each of ten distances. β is fitted to the illuminant, which is twice the mean colour at
    each distance: the limit of the paper's local average. Views that show no depth lie at one distance. It takes and
    returns (B, U, V, 3, H, W) in [0, 1], and has no weights.

    Args:
        near: metres to the nearest things, which parallax alone cannot tell.
        far: metres to the farthest.

    Raises:
        ValueError: unless 0 < near < far.

    Example:
        >>> SeaThru()(torch.rand(1, 1, 2, 3, 32, 48)).shape
        torch.Size([1, 1, 2, 3, 32, 48])
    """

    def __init__(self, near: float = 1.0, far: float = 3.0) -> None:
        super().__init__()
        if not 0 < near < far < math.inf:
            raise ValueError(f"expected 0 < near < far, in metres; got {near} and {far}")
        self.near, self.far = near, far

    def frame_statistics(self, x: Tensor) -> Tensor:
        """Return each scene's backscatter and gain at every distance, which the frames of a sequence can share."""
        return torch.stack([self._fitted(scene)[1] for scene in x.detach()])

    def forward(self, x: Tensor) -> Tensor:
        from kornia.color import linear_rgb_to_rgb, rgb_to_linear_rgb  # Takes a second to import.

        output = torch.empty_like(x)
        for scene, result in zip(x.detach(), output, strict=True):
            nearness, tables = self._fitted(scene)
            for place in np.ndindex(scene.shape[:2]):
                backscatter, gain = tables[..., _entries(nearness[place], scene.shape[-2:])]
                direct = rgb_to_linear_rgb(scene[place].float()) - backscatter
                result[place] = linear_rgb_to_rgb((direct * gain).clamp(0, 1))
        return output

    def _fitted(self, views: Tensor) -> tuple[Tensor, Tensor]:
        """Return the (U, V, h, w) nearness, and (2, 3, entries) tables of backscatter and gain over it."""
        from kornia.color import rgb_to_linear_rgb

        found = estimate_nearness(views)
        nearness = views.new_full((*views.shape[:2], 1, 1), 0.5) if found is None else found.maps
        step = math.ceil(math.sqrt(views[0, 0, 0].numel() / _MOST_SAMPLES))
        image = rgb_to_linear_rgb(center_view(views[None])[0, :, ::step, ::step].float())
        entries = _entries(center_view(nearness[None])[0], image.shape[-2:])
        distances = 1 / np.linspace(1 / self.far, 1 / self.near, _TABLE)
        tables = _tables(image.flatten(1).numpy(force=True), entries.flatten().numpy(force=True), distances)
        return nearness, shared(torch.from_numpy(tables).to(views.device, torch.float32))


def _entries(nearness: Tensor, size: torch.Size) -> Tensor:
    return (F.interpolate(nearness[None, None].float(), size, mode="bilinear")[0, 0] * (_TABLE - 1)).round().long()


def _tables(pixels: np.ndarray, entries: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """Fit (3, N) linear `pixels`, which lie at these `entries` of `distances`."""
    z = distances[entries]
    labels = np.digitize(z, np.linspace(distances.min(), distances.max(), _CLUSTERS + 1)[1:-1])
    clusters = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    darkest = [each[pixels[:, each].sum(0).argsort()[: math.ceil(_DARKEST * len(each))]] for each in clusters]
    weights = np.sqrt([len(each) / len(z) for each in clusters])

    def means(values: np.ndarray, groups: list[np.ndarray]) -> np.ndarray:
        return np.array([values[each].mean() for each in groups])

    backscatter = np.stack([_backscatter(means(z, darkest), means(c, darkest), weights, distances) for c in pixels])
    direct = (pixels - backscatter[:, entries]).clip(0)
    gain = np.stack([_gain(means(z, clusters), means(c, clusters), weights, distances) for c in direct])
    balance = (direct * gain[:, entries]).mean(1, keepdims=True).clip(_LEAST_LIGHT)
    return np.stack([backscatter, gain * pixels.mean(1).max() / balance])


def _backscatter(z: np.ndarray, darkest: np.ndarray, weights: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """Fit `B·(1 - exp(-b·z)) + J·exp(-d·z)`, within the paper's bounds, and evaluate it at `distances`."""
    from scipy.optimize import least_squares

    def curve(p: np.ndarray, z: np.ndarray) -> np.ndarray:
        return -p[0] * np.expm1(-p[1] * z) + p[2] * np.exp(-p[3] * z)

    start = [darkest.max().clip(1e-3, 0.99), 1, 1e-3, 1]
    return curve(
        least_squares(lambda p: weights * (curve(p, z) - darkest), start, bounds=(0, [1, 5, 1, 5])).x, distances
    )


def _gain(z: np.ndarray, direct: np.ndarray, weights: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """Fit `β = a·exp(-b·z) + c·exp(-d·z)` so that it explains the distances, and return `exp(β·distances)`."""
    from scipy.optimize import least_squares

    def beta(p: np.ndarray, z: np.ndarray) -> np.ndarray:
        return p[0] * np.exp(-p[1] * z) + p[2] * np.exp(-p[3] * z) + 1e-6

    loss = -np.log((_ILLUMINANT_FACTOR * direct).clip(_LEAST_LIGHT, 0.99))
    start = [(loss / z).mean(), 1 / z.mean(), (loss / z).mean() / 2, 0.01]
    fit = least_squares(lambda p: weights * (loss / beta(p, z) - z), start, bounds=(0, np.inf), max_nfev=60)
    return np.exp((beta(fit.x, distances) * distances).clip(max=-math.log(_LEAST_LIGHT)))

"""Telling the views of one scene from unrelated photographs."""

import torch
from torch import Tensor

from ..lightfield import LightField
from ..ops.blur import gaussian_blur
from ..utils.axes import central_slices
from .thumbnails import grey_thumbnails, shrink_factor
from .view_order import ViewOrder

_SIDE, _SMALLEST = 80, 24
_STRUCTURED, _SAME_SHAPES = 0.5, 0.9  # Correlations.
_BEYOND_CHANCE = 24.0  # A correlation, times the side of the frame.


def is_one_scene(light_field: LightField) -> bool:
    """Tell whether the views could show one scene, in any order. It takes clear evidence to say no.

    Two views go together if their details match at some shift, or their broad shapes do as they stand. Noise and
    blank views say nothing. The answer is no if most neighbours among the central views do not go together.
    """
    grid, size = light_field.grid, light_field.size
    if min(size) < _SMALLEST or grid == (1, 1):
        return True
    places = ViewOrder().places(grid)[central_slices(grid, (min(grid[0], 3), min(grid[1], 3)))]
    views = grey_thumbnails(light_field.data, places.flatten(), shrink_factor(size, _SIDE))
    structured = _correlation(views[:, 1:, 1:], views[:, :-1, :-1]) > _STRUCTURED
    shapes = gaussian_blur(views, 1.0)
    details = shapes - gaussian_blur(views, 2.0)
    details = details / (gaussian_blur(details.abs(), 3.0) + 1e-3)
    spectra = torch.fft.rfft2(_standardised(details))
    peaks = torch.fft.irfft2(spectra[1:] * spectra[:-1].conj(), details.shape[1:]).amax((1, 2))
    by_chance = peaks < min(0.6, _BEYOND_CHANCE / views[0].numel() ** 0.5)
    unrelated = by_chance & structured[1:] & structured[:-1] & (_correlation(shapes[1:], shapes[:-1]) < _SAME_SHAPES)
    return bool(unrelated.float().mean() <= 0.5)


def _correlation(first: Tensor, second: Tensor) -> Tensor:
    return (_standardised(first) * _standardised(second)).sum((1, 2))


def _standardised(x: Tensor) -> Tensor:
    centred = x - x.mean((1, 2), keepdim=True)
    return centred / (centred.norm(dim=(1, 2), keepdim=True) + 1e-3)

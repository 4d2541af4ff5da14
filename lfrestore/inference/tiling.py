"""Cutting a frame into tiles that fit in memory."""

import itertools
import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ..spec import ModelSpec

SMALLEST_TILE = 8

_WORKING_BYTES = {"cuda": 8 * 2**30}
_DEFAULT_WORKING_BYTES = 3 * 2**29
_COLOR_VALUES = 16  # Held for each output pixel while colour is put back.


class Span(NamedTuple):
    """Along one axis, in input pixels: what the model sees, and the part of that which is kept."""

    seen: slice
    kept: slice

    def in_tile(self, scale: int) -> slice:
        return slice((self.kept.start - self.seen.start) * scale, (self.kept.stop - self.seen.start) * scale)

    def in_frame(self, scale: int) -> slice:
        return slice(self.kept.start * scale, self.kept.stop * scale)

    def fade(self, scale: int, length: int) -> Tensor:
        """A weight for each output pixel that is seen, falling to nothing towards any edge but the frame's."""
        places = torch.arange((self.seen.stop - self.seen.start) * scale) + 0.5
        ramps = [places, places.flip(0)]
        inner = [ramp for ramp, cut in zip(ramps, (self.seen.start > 0, self.seen.stop < length), strict=True) if cut]
        return torch.stack([torch.full_like(places, len(places)), *inner]).amin(0) ** 2


def plan_tiles(size: tuple[int, int], tile: int, spec: ModelSpec) -> list[tuple[Span, Span]]:
    """Tiles of nearly equal size that keep at most `tile` pixels a side, and together keep each pixel once."""
    return list(itertools.product(_spans(size[0], tile, spec), _spans(size[1], tile, spec)))


def _spans(length: int, tile: int, spec: ModelSpec) -> list[Span]:
    count = math.ceil(length / tile)
    edges = [length * index // count for index in range(count + 1)]
    spans = []
    for start, stop in itertools.pairwise(edges):
        # A strided model must meet the frame in the same phase in every tile.
        first = max(0, start - spec.tile_margin) // spec.size_multiple * spec.size_multiple
        spans.append(Span(slice(first, min(length, stop + spec.tile_margin)), slice(start, stop)))
    return spans


def choose_tile(
    grid: tuple[int, int],
    size: tuple[int, int],
    spec: ModelSpec,
    scale: int,
    device: torch.device,
    precision: str,
    room: int,
) -> int:
    """The largest tile within a fixed budget of working memory, which does not grow with the frame.

    `room` is the free memory in bytes, half of which may be used at most.
    """
    value_bytes = 4 if precision == "fp32" else 2
    pixel_bytes = math.prod(grid) * max(spec.working_values * value_bytes, _COLOR_VALUES * 4 * scale**2)
    # On a wide grid the budget stretches, where memory allows, so that margins do not take most of the time.
    wanted = max(_WORKING_BYTES.get(device.type, _DEFAULT_WORKING_BYTES), (6 * spec.tile_margin) ** 2 * pixel_bytes)
    pixels = min(wanted, room // 2) // pixel_bytes
    if math.prod(size) <= pixels:
        return max(size)
    side = math.isqrt(pixels)
    longer_side = pixels // min(size) if min(size) <= side - 2 * spec.tile_margin else side
    return max(SMALLEST_TILE, longer_side - 2 * spec.tile_margin)


@torch.no_grad()
def measure_scale(model: nn.Module, spec: ModelSpec, grid: tuple[int, int], device: torch.device) -> int:
    """The enlargement of a model that declares none, from one small call."""
    side = spec.patch or 16
    probe = torch.zeros(1, *grid, 3 if spec.color == "rgb" else 1, side, side, device=device)
    return spec.run(model, probe).shape[-1] // side

"""Cutting a frame into tiles that fit in memory."""

import itertools
import math
import sys
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ..registry.spec import ModelSpec

SMALLEST_TILE = 8

_WORKING_BYTES = {"cuda": 8 * 2**30}
_DEFAULT_WORKING_BYTES = 3 * 2**29
_ENOUGH_BYTES = 320 * 2**20
_FEWEST_MARGINS, _ENOUGH_MARGINS = 6, 27  # A tile's side, in margins.
_HARMLESS_SIDE, _HARMLESS_MARGINS = 96, 24
_PIECES_HELD = 4  # A transformer's layers hold this many pieces' worth at once.
_NOT_WORTH_CUTTING = 1.5  # Times a tile.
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
        """Weight each output pixel that is seen, falling to nothing towards any edge but the frame's."""
        places = torch.arange((self.seen.stop - self.seen.start) * scale) + 0.5
        ramps = [places, places.flip(0)]
        inner = [ramp for ramp, cut in zip(ramps, (self.seen.start > 0, self.seen.stop < length), strict=True) if cut]
        return torch.stack([torch.full_like(places, len(places)), *inner]).amin(0) ** 2


def plan_tiles(size: tuple[int, int], tile: tuple[int, int], spec: ModelSpec) -> list[tuple[Span, Span]]:
    """Cut a frame into tiles of at most `tile` pixels plus margins, whose kept parts cover each pixel once.

    They are of one size, since every new size has PyTorch set up its convolutions again, which scatters its memory.
    """
    return list(itertools.product(_spans(size[0], tile[0], spec), _spans(size[1], tile[1], spec)))


def _spans(length: int, tile: int, spec: ModelSpec) -> list[Span]:
    blocks, tile, margin = _in_blocks(spec, length, tile, spec.tile_margin)
    count = _count(blocks, tile, margin)
    seen = _seen(blocks, count, margin)
    starts = [(blocks - seen) * index // max(1, count - 1) for index in range(count)]
    edges = [0, *((before + seen + after) // 2 for before, after in itertools.pairwise(starts)), blocks]

    def pixels(start: int, stop: int) -> slice:
        return slice(start * spec.size_multiple, min(length, stop * spec.size_multiple))

    kept = itertools.pairwise(edges)
    return [Span(pixels(start, start + seen), pixels(*ends)) for start, ends in zip(starts, kept, strict=True)]


def _in_blocks(spec: ModelSpec, *lengths: int) -> list[int]:
    """Convert lengths to whole blocks, so that a strided model meets the frame in the same phase in each tile."""
    return [math.ceil(length / spec.size_multiple) for length in lengths]


def _count(length: int, tile: int, margin: int) -> int:
    return max(1, math.ceil((length - 2 * margin) / tile))


def _seen(length: int, count: int, margin: int) -> int:
    return math.ceil((length + 2 * margin * (count - 1)) / count)


def choose_tile(
    grid: tuple[int, int],
    size: tuple[int, int],
    spec: ModelSpec,
    scale: int,
    device: torch.device,
    precision: str,
    room: int,
) -> tuple[int, int]:
    """Choose a tile's height and width within a fixed budget of working memory, which does not grow with the frame.

    `room` is the free memory in bytes, half of which may be used at most.
    """
    value_bytes = 4 if precision == "fp32" else 2
    output_pixels = math.prod(spec.get_task().output_grid(grid)) * scale**2
    pixel_bytes = max(math.prod(grid) * spec.working_values * value_bytes, output_pixels * _COLOR_VALUES * 4)
    # On a wide grid the budget stretches, where memory allows, so that margins do not take most of the time.
    least = (_FEWEST_MARGINS * spec.tile_margin) ** 2
    wanted = max(_WORKING_BYTES.get(device.type, _DEFAULT_WORKING_BYTES) // pixel_bytes, least)
    pixels = min(wanted, (room // 2 - _piece_bytes(device, room)) // pixel_bytes)
    # On a CPU, larger tiles than this lose to fresh memory what they save on margins.
    enough = max(_ENOUGH_BYTES // pixel_bytes, (_ENOUGH_MARGINS * spec.tile_margin) ** 2)
    if device.type == "cpu" and math.prod(size) > _NOT_WORTH_CUTTING * enough:
        pixels = min(pixels, enough)
    return _least_overlapping(size, pixels, spec)


def piece_values(device: torch.device, room: int) -> int:
    """Return the most values that a chunk of `ops.chunks` may have, within `room` bytes of free memory."""
    return sys.maxsize if device.type == "cpu" else max(1, _piece_bytes(device, room) // (4 * _PIECES_HELD))


def _piece_bytes(device: torch.device, room: int) -> int:
    """Reserve a quarter of the budget for chunks. A CPU's chunks fit its cache, and need none."""
    return 0 if device.type == "cpu" else room // 8


def may_change_result(size: tuple[int, int], wanted: tuple[int, int], used: tuple[int, int], spec: ModelSpec) -> bool:
    """Tell whether the tiles `used` in place of those `wanted` have seams enough to move a score."""
    harmless = max(_HARMLESS_SIDE, _HARMLESS_MARGINS * spec.tile_margin)
    if all(side >= min(length, harmless) for side, length in zip(used, size, strict=True)):
        return False
    # A model with no working values, such as interpolation, gives the same in any tiles.
    return spec.working_values > 0 and plan_tiles(size, used, spec) != plan_tiles(size, wanted, spec)


def _least_overlapping(size: tuple[int, int], pixels: int, spec: ModelSpec) -> tuple[int, int]:
    """Choose the tile of at most so many `pixels` that computes the fewest pixels twice."""
    height, width, margin, smallest = _in_blocks(spec, *size, spec.tile_margin, SMALLEST_TILE)
    best = math.inf, smallest, smallest
    for rows in range(1, _count(height, smallest, margin) + 1):
        down = _seen(height, rows, margin)
        across = min(width, pixels // spec.size_multiple**2 // down)
        if across >= min(width, smallest + 2 * margin):
            tile = max(smallest, down - 2 * margin), max(smallest, across - 2 * margin)
            columns = _count(width, tile[1], margin)
            # One more block for each tile, so that with no margin they are few and square.
            best = min(best, (rows * (down + 1) * columns * (_seen(width, columns, margin) + 1), *tile))
    return best[1] * spec.size_multiple, best[2] * spec.size_multiple


@torch.no_grad()
def measure_scale(model: nn.Module, spec: ModelSpec, grid: tuple[int, int], device: torch.device) -> int:
    """Measure the scale of a model that declares none, with one small call."""
    side = spec.patch or 16
    probe = torch.zeros(1, *grid, 3 if spec.color == "rgb" else 1, side, side, device=device)
    return spec.run(model, probe).shape[-1] // side

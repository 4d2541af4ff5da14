"""`restore`: device, precision, colour and tiles, for every model."""

import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from ..devices import choose_device, choose_precision, computing_in
from ..lightfield import LightField, as_light_field
from ..memory import allocate_views, available_bytes, is_out_of_memory
from ..ops.statistics import supplying_frame_means
from ..origin import spec_of
from ..progress import progress_bar
from ..registry import create_model
from ..spec import ModelSpec
from .color import from_model, to_model
from .statistics import estimate_frame_means
from .tiling import SMALLEST_TILE, choose_tile, measure_scale, plan_tiles


@torch.no_grad()
def restore(
    light_field: LightField | Tensor,
    model: nn.Module | str,
    *,
    views: tuple[int, int] | None = None,
    device: torch.device | str | None = None,
    precision: str | None = None,
    tile: int | None = None,
    clamp: bool = True,
    progress: bool = True,
) -> LightField:
    """Run a model on a light field of any grid and size, grey or RGB, in bounded working memory.

    Args:
        light_field: a `LightField`, or a (U, V, C, H, W) tensor.
        model: a module, which is left on the device and in the mode that it came in, or a name with shipped weights.
        views: use only the central (U, V) views.
        device: by default the GPU, if there is one.
        precision: "fp32", "fp16" or "bf16". By default the model's fastest safe one on CUDA, and fp32 elsewhere.
        tile: the most input pixels a side that one call of the model restores; the model's margin is added. By
            default, as many as the memory budget allows. Tiles shrink if the GPU runs out of memory.
        clamp: keep the result in [0, 1].
        progress: show a bar once the work has taken two seconds.

    Returns:
        The restored light field, on the input's device. From a disparity model: the input with its `disparity` set.

    >>> restore(LightField(torch.rand(3, 5, 3, 8, 6)), create_model("bicubic", scale=2))
    LightField(3x5 views of 16x12, RGB, cpu)
    """
    source = as_light_field(light_field).central(views)
    network = create_model(model, pretrained=True) if isinstance(model, str) else model
    spec = spec_of(network)
    spec.check_grid(source.grid)
    source.check_values()
    if tile is not None and tile < 1:
        raise ValueError(f"tile must be a positive number of pixels, got {tile}")
    device = choose_device(device)
    precision = choose_precision(precision, device, spec.precisions[0])

    with _evaluating_on(network, device):
        scale = spec.scale or measure_scale(network, spec, source.grid, device)
        job = _Job(source, network, spec, scale, device, precision)
        leading = () if spec.task == "disparity" else source.data.shape[:3]
        output = allocate_views((*leading, *(scale * n for n in source.size)), "the output", source.data.device)
        # The system counts the output's pages only once they are written.
        room = available_bytes(device) - (0 if device.type == "cuda" else output.nbytes)
        tile = min(
            tile or choose_tile(source.grid, source.size, spec, scale, device, precision, room), max(source.size)
        )
        while True:
            try:
                job.fill(output, tile, progress)
                break
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
                if tile <= SMALLEST_TILE:
                    raise MemoryError(
                        f"{device} ran out of memory even on {tile}-pixel tiles; "
                        "take fewer views with views=(U, V) (--views UxV), or use device=cpu"
                    ) from None
                tile = max(SMALLEST_TILE, (tile + 1) // 2)
    if spec.task == "disparity":
        return LightField(source.data, output)
    return LightField(output.clamp_(0, 1) if clamp else output)


@dataclass(frozen=True)
class _Job:
    source: LightField
    model: nn.Module
    spec: ModelSpec
    scale: int
    device: torch.device
    precision: str

    def fill(self, output: Tensor, tile: int, progress: bool) -> None:
        tiles = plan_tiles(self.source.size, tile, self.spec)
        with progress_bar("restoring", len(tiles), unit="tile", disable=not progress) as bar:
            window = tile + 2 * self.spec.tile_margin
            means = estimate_frame_means(self.run, self.source.size, window) if len(tiles) > 1 else []
            for rows, columns in tiles:
                with supplying_frame_means(_in_turn(means) if means else None):
                    result = self.run(rows.seen, columns.seen)
                kept = result[..., rows.in_tile(self.scale), columns.in_tile(self.scale)]
                if not kept.sum().isfinite():
                    advice = "check its weights" if self.precision == "fp32" else "try precision=fp32"
                    raise FloatingPointError(f"the model gave NaN or infinite values in {self.precision}; {advice}")
                output[..., rows.in_frame(self.scale), columns.in_frame(self.scale)] = kept
                bar.update()

    def run(self, rows: slice, columns: slice) -> Tensor:
        # A copy, so that a model that works in place cannot change the user's light field.
        views = self.source.data[..., rows, columns].to(self.device, copy=True)
        with computing_in(self.precision, self.device):
            result = self.spec.run(self.model, to_model(views, self.spec).contiguous()[None])[0]
        return result if self.spec.task == "disparity" else from_model(result, views, self.spec)


def _in_turn(means: list[Tensor]) -> Callable[[Tensor], Tensor]:
    remaining = list(means)
    return lambda _: remaining.pop(0).clone()


@contextmanager
def _evaluating_on(model: nn.Module, device: torch.device) -> Iterator[None]:
    first = next(itertools.chain(model.parameters(), model.buffers()), None)
    home = device if first is None else first.device
    modes = [(module, module.training) for module in model.modules()]
    try:
        if home != device:
            model.to(device)
        if any(training for _, training in modes):
            model.eval()
        yield
    finally:
        if home != device:
            model.to(home)
        for module, training in modes:
            module.training = training

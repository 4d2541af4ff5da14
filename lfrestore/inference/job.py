"""Running a model over a whole frame, in tiles or in patches that fit in memory."""

import itertools
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from ..devices import computing_in
from ..memory import allocate_views, available_bytes, is_out_of_memory
from ..ops import resize
from ..ops.statistics import supplying_frame_means
from ..ops.tensors import mirrored_indices
from ..progress import progress_bar
from ..spec import ModelSpec
from .color import from_model, to_model
from .ensemble import mean_over_symmetries
from .exposure import BRIGHTEST, Balance
from .noise import PrivateGenerators, may_draw_noise
from .statistics import estimate_frame_means
from .tiling import SMALLEST_TILE, Span, choose_tile, plan_tiles
from .view_order import ViewOrder

_PATCHES_AT_ONCE = {"cuda": 32}  # A CPU is fastest on one, which stays in its cache.


@dataclass(frozen=True)
class Job:
    """(U, V, C, H, W) `views` for a model that is in eval mode on `device`, and whose `spec` states its scale.

    The model sees the views put in `order`, evened out by `balance` and multiplied by `gain`. Its views come back in
    the order and at the brightness given; a disparity map is for the views in `order`.
    """

    views: Tensor
    model: nn.Module
    spec: ModelSpec
    device: torch.device
    precision: str
    self_ensemble: bool = False
    order: ViewOrder | None = None
    progress: bool = True
    seed: int = 0
    gain: float = 1.0
    balance: Balance | None = None

    @property
    def scale(self) -> int:
        return self.spec.scale or 1

    @property
    def size(self) -> tuple[int, int]:
        return self.views.shape[3], self.views.shape[4]

    @torch.no_grad()
    def output(self, tile: int | None) -> Tensor:
        """The model's views or disparity, on the input's device, from tiles of `tile` pixels a side and margins."""
        if tile is not None and tile < 1:
            raise ValueError(f"tile must be a positive number of pixels, got {tile}")
        leading = () if self.spec.task == "disparity" else self.views.shape[:3]
        output = allocate_views((*leading, *(self.scale * n for n in self.size)), "the output", self.views.device)
        if self.spec.patch is not None:
            kept = tile or self.spec.patch - 2 * self.spec.tile_margin
            count = max(1, _PATCHES_AT_ONCE.get(self.device.type, 1) * 16**2 // max(kept, 16) ** 2)
            self._halving(count, 1, kept, lambda count: self._fill_from_patches(output, kept, count))
            return output
        if not self.spec.tiled:
            self._fill_from_tiles(output, self.size)
            return output
        # The system counts the output's pages only once they are written.
        room = available_bytes(self.device) - (0 if self.device.type == "cuda" else output.nbytes)
        grid = self.views.shape[0], self.views.shape[1]
        height, width = (
            (tile, tile)
            if tile
            else choose_tile(grid, self.size, self.spec, self.scale, self.device, self.precision, room)
        )

        def fill(side: int) -> None:
            self._fill_from_tiles(output, (min(side, height), min(side, width)))

        self._halving(min(max(height, width), max(self.size)), SMALLEST_TILE, SMALLEST_TILE, fill)
        return output

    def _halving(self, amount: int, least: int, side: int, fill: Callable[[int], None]) -> None:
        """Start again with half the `amount` whenever memory runs out. The `least` has tiles of this `side`."""
        while True:
            try:
                with PrivateGenerators(self.seed) if may_draw_noise(self.model) else nullcontext():
                    return fill(amount)
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
                if amount <= least:
                    raise MemoryError(
                        f"{self.device} ran out of memory even on {side}-pixel tiles; "
                        "take fewer views with views=(U, V) (--views UxV), or use device=cpu"
                    ) from None
                amount = max(least, (amount + 1) // 2)

    def _fill_from_tiles(self, output: Tensor, tile: tuple[int, int]) -> None:
        def run(rows: slice, columns: slice) -> Tensor:
            return self._run(self.views[None, ..., rows, columns])[0]

        tiles = plan_tiles(self.size, tile, self.spec)
        with progress_bar("restoring", len(tiles), unit="tile", disable=not self.progress) as bar:
            means = estimate_frame_means(run, self.size, math.isqrt(math.prod(tile)), self.spec) if tiles[1:] else []
            weights = torch.zeros_like(output[(0,) * (output.ndim - 2)]) if self.spec.blend and tiles[1:] else None
            for rows, columns in tiles:
                with supplying_frame_means(_in_turn(means) if means else None):
                    result = run(rows.seen, columns.seen)
                if weights is None:
                    result = self._finite(result[..., rows.in_tile(self.scale), columns.in_tile(self.scale)])
                    output[..., rows.in_frame(self.scale), columns.in_frame(self.scale)] = result
                else:
                    self._blend(output, weights, self._finite(result), rows, columns)
                del result  # Or it would be held while the next tile runs.
                bar.update()

    def _blend(self, output: Tensor, weights: Tensor, result: Tensor, rows: Span, columns: Span) -> None:
        """Keep `output` the weighted mean of the tiles so far."""
        weight = (rows.fade(self.scale, self.size[0])[:, None] * columns.fade(self.scale, self.size[1])).to(weights)
        down, across = (Span(span.seen, span.seen).in_frame(self.scale) for span in (rows, columns))
        place = ..., down, across
        earlier = torch.where(weights[place] > 0, output[place], 0)
        weights[place] += weight
        output[place] = earlier.lerp_(result.to(output.device), weight / weights[place])

    def _fill_from_patches(self, output: Tensor, kept: int, at_once: int) -> None:
        margin, scale = self.spec.tile_margin, self.scale
        corners = torch.cartesian_prod(*(torch.arange(0, length, kept) for length in self.size))
        inner = slice(margin * scale, (margin + kept) * scale)
        with progress_bar("restoring", len(corners), unit="tile", disable=not self.progress) as bar:
            for batch in corners.split(at_once):
                seen = batch[..., None] + torch.arange(-margin, kept + margin)
                rows, columns = (mirrored_indices(seen[:, axis], self.size[axis]) for axis in (0, 1))
                patches = self.views[..., rows[:, :, None], columns[:, None, :]].movedim(3, 0)
                results = self._finite(self._run(patches)[..., inner, inner]).to(output.device)
                for (top, left), result in zip((batch * scale).tolist(), results, strict=True):
                    place = output[..., top : top + kept * scale, left : left + kept * scale]
                    place.copy_(result[..., : place.shape[-2], : place.shape[-1]])
                bar.update(len(batch))

    def _run(self, batch: Tensor) -> Tensor:
        def call(x: Tensor) -> Tensor:
            # A copy, so that a model that works in place cannot change the user's light field.
            return self.spec.run(self.model, x.clone(memory_format=torch.contiguous_format))

        order = self.order or ViewOrder()
        views = exposed = batch.to(self.device)
        if self.gain != 1:
            exposed = (views * self.gain).clamp_(-BRIGHTEST, BRIGHTEST)
        x = order.apply(exposed, 1)
        if self.balance is not None:
            x = torch.addcmul(self.gain * self.balance.offset.to(self.device), x, self.balance.gain.to(self.device))
        x = to_model(x, self.spec)
        with computing_in(self.precision, self.device):
            y = mean_over_symmetries(call, x, self.spec) if self.self_ensemble else call(x)
        if self.spec.task == "disparity":
            return y
        y = from_model(order.undo(y, 1), exposed, self.spec)
        if self.gain == 1:
            return y
        hot = views - exposed / self.gain
        return y / self.gain + resize(hot, self.scale) if hot.any() else y / self.gain

    def _finite(self, result: Tensor) -> Tensor:
        if not result.sum().isfinite():
            advice = "check its weights" if self.precision == "fp32" else "try precision=fp32"
            raise FloatingPointError(f"the model gave NaN or infinite values in {self.precision}; {advice}")
        return result


def _in_turn(means: list[Tensor]) -> Callable[[Tensor], Tensor]:
    remaining = list(means)
    return lambda _: remaining.pop(0).clone()


@contextmanager
def evaluating_on(model: nn.Module, device: torch.device) -> Iterator[None]:
    """Have `model` on `device` and in eval mode, and leave it as it came."""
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

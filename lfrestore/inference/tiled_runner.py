"""Running a model over a whole frame, in tiles or in patches that fit in memory."""

import itertools
import math
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from weakref import WeakValueDictionary

import torch
from torch import Tensor, nn

from ..geometry.view_order import ViewOrder
from ..ops.chunks import limiting_pieces
from ..ops.statistics import supplying_frame_means
from ..ops.tensors import mirrored_indices
from ..registry.metadata import unwrapped
from ..utils.generators import PrivateGenerators, may_draw_noise
from ..utils.memory import allocate_views, available_bytes, is_out_of_memory, keep_freed_memory
from ..utils.progress import progress_bar
from .color import on_grid_of
from .runner import Runner
from .statistics import estimate_frame_means, exact_frame_means
from .tiling import SMALLEST_TILE, Span, choose_tile, may_change_result, piece_values, plan_tiles

_PATCHES_AT_ONCE = {"cuda": 32}  # A CPU is fastest on one, which stays in its cache.
_VALUES_STORED_AT_ONCE = {"cpu": 2**20}  # Colour and clamping then work in the cache.

_model_locks: "WeakValueDictionary[int, threading.RLock]" = WeakValueDictionary()
_making_a_lock = threading.Lock()


@dataclass(frozen=True)
class TiledRunner(Runner):
    """Run a model over a whole frame, a tile at a time. With `clamp`, the output's views are kept in [0, 1]."""

    clamp: bool = False

    @torch.no_grad()
    def output(self, tile: int | None) -> Tensor:
        """Return the model's views or disparity, on the input's device, from tiles of `tile` pixels a side."""
        if tile is not None and tile < 1:
            raise ValueError(f"tile must be a positive number of pixels, got {tile}")
        keep_freed_memory()
        output = allocate_views(self.output_shape, "the output", self.views.device)
        if self.spec.patch is not None:
            kept = tile or self.spec.patch - 2 * self.spec.tile_margin
            count = max(1, _PATCHES_AT_ONCE.get(self.device.type, 1) * 16**2 // max(kept, 16) ** 2)
            self._retry_with_half(count, 1, f"{kept}-pixel tiles", partial(self._fill_from_patches, output, kept))
        elif self.spec.tiled:
            self._fill_within_memory(output, tile)
        else:
            self._retry_with_half(
                1, 1, "the frame, which it cannot cut", lambda _: self._fill_from_tiles(output, self.size)
            )
        order = self.order or ViewOrder()
        if (given := self.task.given_views(order.grid(self.views.shape[:2]))) is not None:
            output[given[::-1] if order.transposed else given] = self.views
        return output

    def _fill_within_memory(self, output: Tensor, tile: int | None) -> None:
        # The system counts the output's pages only once they are written.
        room = available_bytes(self.device) - (0 if self.device.type == "cuda" else output.nbytes)
        grid = (self.order or ViewOrder()).grid(self.views.shape[:2])
        chosen = partial(choose_tile, grid, self.size, self.spec, self.scale, self.device, self.precision)
        wanted, (height, width) = ((tile, tile),) * 2 if tile else (chosen(sys.maxsize), chosen(room))

        def within(side: int) -> tuple[int, int]:
            return min(side, height), min(side, width)

        largest, least = min(max(height, width), max(self.size)), f"{SMALLEST_TILE}-pixel tiles"
        with limiting_pieces(piece_values(self.device, room)):
            side = self._retry_with_half(
                largest, SMALLEST_TILE, least, lambda n: self._fill_from_tiles(output, within(n))
            )
        used = within(side)
        if may_change_result(self.size, wanted, used, self.spec):
            warnings.warn(
                f"{self.device} is short of memory, so the model ran on smaller tiles, of {used[0]}x{used[1]} pixels, "
                "which can change the result a little; for the same result every time, set tile= (--tile)",
                stacklevel=2,
            )

    def _retry_with_half(self, amount: int, least: int, least_in_words: str, fill: Callable[[int], None]) -> int:
        """Start again with half the `amount` whenever memory runs out, and return the amount that fitted."""
        while True:
            try:
                with PrivateGenerators(self.seed) if may_draw_noise(self.model) else nullcontext():
                    fill(amount)
                return amount
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
                if amount <= least:
                    raise MemoryError(
                        f"{self.device} ran out of memory even on {least_in_words}; take fewer views with "
                        f"views=(U, V) (--views UxV){'' if self.device.type == 'cpu' else ', or use device=cpu'}"
                    ) from None
                amount = max(least, (amount + 1) // 2)

    def _fill_from_tiles(self, output: Tensor, tile: tuple[int, int]) -> None:
        tiles = plan_tiles(self.size, tile, self.spec)
        with progress_bar("restoring", len(tiles), unit="tile", disable=not self.progress) as bar:
            means = self._frame_means(math.isqrt(math.prod(tile))) if tiles[1:] else []
            weights = torch.zeros_like(output[(0,) * (output.ndim - 2)]) if self.spec.blend and tiles[1:] else None
            for rows, columns in tiles:
                views = self.views[..., rows.seen, columns.seen].to(self.device)
                with supplying_frame_means(_in_turn(means) if means else None):
                    prediction = self.predict(views[None], rows.seen, columns.seen)[0]
                if weights is None:
                    place = output[..., rows.in_frame(self.scale), columns.in_frame(self.scale)]
                    self._store(place, prediction, views, rows.in_tile(self.scale), columns.in_tile(self.scale))
                else:
                    self.check_finite(prediction)
                    self._blend(output, weights, self.finish(prediction, views), rows, columns)
                del prediction  # Or it would be held while the next tile runs.
                bar.update()
        if weights is not None:
            self._clamp(output)

    def _frame_means(self, tile: int) -> list[Tensor]:
        pool = getattr(unwrapped(self.model), "frame_statistics", None)

        def pooling(x: Tensor) -> Tensor:
            assert pool is not None
            pool(x)
            return x.new_zeros(()).expand(self.task.output_shape(x.shape, self.scale))

        def run(rows: slice, columns: slice) -> None:
            self.predict(self.views[None, ..., rows, columns], rows, columns, None if pool is None else pooling)

        return (estimate_frame_means if pool is None else exact_frame_means)(run, self.size, tile, self.spec)

    def _store(self, place: Tensor, prediction: Tensor, views: Tensor, rows: slice, columns: slice) -> None:
        """Finish the `prediction` for `views`, and copy these `rows` and `columns` of it to its `place`."""
        self.check_finite(prediction[..., rows, columns])
        if not self.task.outputs_views:
            place.copy_(prediction[rows, columns])
            return
        views = on_grid_of(prediction, views)
        count = max(1, _VALUES_STORED_AT_ONCE.get(self.device.type, 2**26) // (views[0, 0].numel() * self.scale**2))
        for part, predicted, seen in zip(
            *(x.flatten(0, 1).split(count) for x in (place, prediction, views)), strict=True
        ):
            self._clamp(part.copy_(self.finish(predicted, seen)[..., rows, columns]))

    def _clamp(self, output: Tensor) -> None:
        if self.clamp:
            output.clamp_(0, 1)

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
                down, across = (slice(start, start + kept) for start in batch[0].tolist())
                prediction = self.predict(patches, down, across)
                self.check_finite(prediction[..., inner, inner])
                results = self.finish(prediction, patches)[..., inner, inner].to(output.device)
                for (top, left), result in zip((batch * scale).tolist(), results, strict=True):
                    place = output[..., top : top + kept * scale, left : left + kept * scale]
                    place.copy_(result[..., : place.shape[-2], : place.shape[-1]])
                bar.update(len(batch))
        self._clamp(output)


def _in_turn(means: list[Tensor]) -> Callable[[Tensor], Tensor]:
    remaining = list(means)
    return lambda _: remaining.pop(0).clone()


@contextmanager
def eval_mode(model: nn.Module, device: torch.device) -> Iterator[None]:
    """Put `model` on `device` and in eval mode, and undo both afterwards. Threads that share it take turns."""
    with _making_a_lock:
        lock = _model_locks.setdefault(id(unwrapped(model)), threading.RLock())
    with lock:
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

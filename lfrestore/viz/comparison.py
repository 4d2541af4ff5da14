"""The figure that compares methods: zoomed crops, their EPIs, error maps and scores."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import torch
import torch.nn.functional as F
from torch import Tensor

from ..lightfield import LightField, LightFieldLike, as_light_field
from ..metrics import psnr, ssim
from ..ops.color import as_rgb
from .images import PAGE_WIDTH

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Box = tuple[int, int, int]

_GAP, _TITLE, _LINE, _LETTER = 0.04, 0.22, 0.135, 0.064
_BOX_COLORS = "#ff3b30", "#00b7ff", "#ffcc00", "#34c759"
_EPI_SHARE, _WIDEST = 0.2, 1.6
_SIDES = 0.8, 1.6  # Of a crop, in inches. Many methods make the figure wider than a page, not too small to read.


@torch.no_grad()
def compare(
    methods: Mapping[str, LightFieldLike],
    reference: LightFieldLike | None = None,
    *,
    boxes: Sequence[Box] | int = 1,
    luma: bool = True,
    full_scale: float | None = None,
) -> "Figure":
    """Draw a figure that compares methods: the centre view, and a column of zoomed crops and EPIs for each.

    Args:
        methods: light fields by name, of one grid. One that is a whole number of times smaller than the largest, as
            an input is, has its pixels repeated.
        reference: the truth, which adds a column, error maps of the first box, and the whole light fields' scores.
        boxes: the (top, left, side) of each crop, or how many to choose where the methods differ most.
        luma: score as super-resolution does, on luma with SSIM's range of 2. False scores RGB, with a range of 1.
        full_scale: the error at the top of the colour bar. By default, it follows the errors.

    Returns:
        A Matplotlib figure.

    Raises:
        ValueError: if there is no method, the grids, sizes or channels do not match, or a box lies outside the views.

    Example:
        >>> truth = torch.rand(3, 5, 3, 32, 48)
        >>> figure = compare({"darker": 0.9 * truth, "small": truth[..., ::2, ::2]}, truth, boxes=[(4, 8, 16)])
    """
    from matplotlib.patches import Rectangle

    from .sheet import Sheet

    if not isinstance(methods, Mapping) or not methods:
        raise ValueError("expected at least one method, as {name: light field}")
    named = [*methods.items(), *([] if reference is None else [("Reference", reference)])]
    given = [(str(name), as_light_field(value)) for name, value in named]
    grid, size = given[0][1].grid, max(each.size for _, each in given)
    columns = [(name, _upsampled_to(name, each, grid, size)) for name, each in given]
    truth = None if reference is None else columns[-1][1]
    for name, each in columns:
        if truth is not None and each.channels != truth.channels:
            raise ValueError(f"of {name} and the reference, one is RGB and one is not; pass both as ops.rgb_to_luma")
    centres = torch.stack([as_rgb(each.center).cpu() for _, each in columns])
    chosen = _choose_boxes(centres, boxes) if isinstance(boxes, int) else _checked_boxes(boxes, size)

    # The rows are `units` sides of a crop high, with `gaps`. So is the whole view, but for a very wide one.
    units, gaps = len(chosen) * (1 + _EPI_SHARE) + (truth is not None), _GAP * (2 * len(chosen) - (truth is None))
    aspect, spare = min(size[1] / size[0], _WIDEST), _GAP * (len(columns) + 2)
    side = max(_SIDES[0], min((PAGE_WIDTH - spare - gaps * aspect) / (len(columns) + units * aspect), _SIDES[1]))
    down = side * units + gaps
    across = down * aspect
    titles = [textwrap.fill(name, int(side / _LETTER)) for name, _ in columns]
    top = _TITLE + _LINE * max(title.count("\n") for title in titles)
    sheet = Sheet(across + side * len(columns) + spare, top + down + (2 * _GAP if truth is None else _TITLE))
    frame = sheet.picture(centres[-1], _GAP, top, across, across * size[0] / size[1], title=columns[-1][0])
    lefts = [across + 2 * _GAP + index * (side + _GAP) for index in range(len(columns))]

    for number, (y, x, length) in enumerate(chosen):
        color = _BOX_COLORS[number % len(_BOX_COLORS)]
        frame.add_patch(Rectangle((x - 0.5, y - 0.5), length, length, fill=False, color=color, linewidth=1.2))
        frame.plot([x - 0.5, x + length - 0.5], [y + length // 2] * 2, color=color, linewidth=0.6, linestyle="--")
        for left, title, (_, each) in zip(lefts, titles, columns, strict=True):
            crop = each[..., y : y + length, x : x + length]
            axes = sheet.picture(crop.center, left, top, side, side, title="" if number else title)
            axes.spines[:].set(visible=True, color=color, linewidth=1)
            sheet.picture(_epi(crop), left, top + side + _GAP, side, side * _EPI_SHARE)
        top += side * (1 + _EPI_SHARE) + 2 * _GAP
    if truth is None:
        return sheet

    y, x, length = chosen[0]
    errors = (centres[:-1] - centres[-1])[..., y : y + length, x : x + length].abs().mean(1)
    highest = full_scale or max(1e-3, float(errors.flatten(1).quantile(0.99, 1).max()))
    for left, (_, each), error in zip(lefts, columns, errors, strict=False):
        axes = sheet.picture(error, left, top, side, side, cmap="inferno", vmin=0, vmax=highest)
        pair = each.data, truth.data.to(each.data.device)
        scores = f"{psnr(*pair, luma=luma):.2f} / {ssim(*pair, luma=luma, data_range=2 if luma else 1):.4f}"
        sheet.note(scores, left + side / 2, top + side + _TITLE / 2, fontsize=7.5)
    sheet.scale(axes.images[0], "absolute error", lefts[-1], top, side)
    legend = "PSNR / SSIM\n" + ("luma, SSIM range 2" if luma else "RGB, SSIM range 1")
    sheet.note(legend, lefts[-1] + side / 2, top + side + _TITLE / 2, fontsize=5.5)
    return sheet


def _upsampled_to(name: str, light_field: LightField, grid: tuple[int, int], size: tuple[int, int]) -> LightField:
    light_field.check_values()
    factor = size[0] // light_field.size[0]
    if light_field.grid != grid or tuple(length * factor for length in light_field.size) != size:
        raise ValueError(
            f"expected {grid[0]}x{grid[1]} views of {size[0]}x{size[1]} or a whole number of times smaller, "
            f"but {name} has {light_field.summary}"
        )
    if factor == 1:
        return light_field
    return LightField(light_field.data.repeat_interleave(factor, 3).repeat_interleave(factor, 4))


def _epi(crop: LightField) -> Tensor:
    """Return the EPI through the middle of a crop: horizontal, or vertical if the grid has one column."""
    (rows, columns), middle = crop.grid, crop.size[0] // 2
    return (crop.data[rows // 2, :, :, middle] if columns > 1 else crop.data[:, 0, :, :, middle]).movedim(0, 1)


def _checked_boxes(boxes: Sequence[Box], size: tuple[int, int]) -> list[Box]:
    boxes = boxes.tolist() if hasattr(boxes, "tolist") else boxes

    def fits(box: Sequence[int]) -> bool:
        return len(box) == 3 and box[2] > 0 and all(0 <= box[axis] <= size[axis] - box[2] for axis in (0, 1))

    if not boxes or not all(isinstance(box, Sequence) and fits(box) for box in boxes):
        raise ValueError(f"expected a list of (top, left, side) within views of {size[0]}x{size[1]}, got {boxes}")
    return list(boxes)


def _choose_boxes(centres: Tensor, count: int) -> list[Box]:
    """Choose boxes where (N, 3, H, W) views differ most, or one view has most detail, with the least overlap."""
    if count < 1:
        raise ValueError(f"expected one box or more, got {count}")
    shortest = min(centres.shape[2:])
    side = min(shortest, max(24, shortest // 7))
    others = centres.mean(0) if len(centres) > 1 else F.avg_pool2d(centres, 3, 1, 1, count_include_pad=False)
    spread = (centres - others).square().mean((0, 1))
    interest = F.avg_pool2d(F.avg_pool2d(spread[None], (side, 1), 1), (1, side), 1)[0]
    boxes = []
    for _ in range(count):
        y, x = divmod(int(interest.argmax()), interest.shape[1])
        interest[max(0, y - side) : y + side, max(0, x - side) : x + side] -= 1
        boxes.append((y, x, side))
    return boxes

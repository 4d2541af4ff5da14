"""The figure that compares methods: zoomed crops, their EPIs, error maps and scores."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..lightfield import LightField, LightFieldLike, as_light_field
from ..metrics import psnr, ssim
from ..ops.color import as_rgb
from ..utils.latex import LaTeX, one_line
from .images import PAGE_WIDTH

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from .sheet import Sheet

Box = tuple[int, int, int]

# Lengths are in inches.
_GAP, _LINE, _LETTER, _DIGIT = 0.04, 0.125, 0.062, 0.054
_BOX_COLORS = "#ff3b30", "#00b7ff", "#ffcc00", "#34c759"
_EPI_SHARE = 0.2
_SMALLEST, _LARGEST = 0.68, 1.6  # A crop's side. Columns that would be narrower go on to a further band.
_VIEW_SHARE, _VIEW_HEIGHT = 0.36, 2.2  # The whole view's most: of the width beside the crops, and above them.
_VIEW_BESIDE_BANDS, _TWO_COLUMNS = 0.25, 5  # On a narrower page, the view goes above the bands.
_WIDTHS = 1.5, 40


class Panel(NamedTuple):
    """One column: a `central_line` of views, the centre view's (H, W) absolute error, and the text below them."""

    name: str
    views: Tensor
    error: Tensor | None = None
    scores: str = ""


class _Layout(NamedTuple):
    """The side of a crop, the columns in a band, and the room for the whole view on their left, or 0 above them."""

    side: float
    columns: int
    beside: float


@torch.no_grad()
def compare(
    methods: Mapping[str, LightFieldLike],
    reference: LightFieldLike | None = None,
    *,
    boxes: Sequence[Box] | int = 1,
    luma: bool = True,
    full_scale: float | None = None,
    width: float | None = None,
) -> "Figure":
    """Draw a figure that compares methods: the centre view, and a column of zoomed crops and EPIs for each.

    It scores the light fields that it is given. For the scores of a table, under its protocol, use `Report.figure`.

    Args:
        methods: light fields by name, of one grid. One that is a whole number of times smaller than the largest, as
            an input is, has its pixels repeated.
        reference: the truth, which adds a column, an error map under each crop, and the whole light fields' scores.
        boxes: the (top, left, side) of each crop, or how many to choose where the methods differ most.
        luma: score as super-resolution does, on luma with SSIM's range of 2. False scores RGB, with a range of 1.
        full_scale: the error at the top of the colour bar. By default, it follows the errors.
        width: the figure's, in inches, such as 3.3 for one column of a paper. By default at most 7.

    Returns:
        A Matplotlib figure.

    Raises:
        ValueError: if there is no method, the grids, sizes or channels do not match, a box lies outside the views, or
            `width` is under 1.5 or over 40.

    Example:
        >>> truth = torch.rand(3, 5, 3, 32, 48)
        >>> figure = compare({"darker": 0.9 * truth, "small": truth[..., ::2, ::2]}, truth, boxes=[(4, 8, 16)])
    """
    if not isinstance(methods, Mapping) or not methods:
        raise ValueError("expected at least one method, as {name: light field}")
    named = [*methods.items(), *([] if reference is None else [("Reference", reference)])]
    given = [(name if isinstance(name, str) else str(name), as_light_field(value)) for name, value in named]
    grid, size = given[0][1].grid, max(each.size for _, each in given)
    columns = [(name, _upsampled_to(name, each, grid, size)) for name, each in given]
    panels = [Panel(name, central_line(each.data).cpu()) for name, each in columns]
    if reference is not None:
        truth = columns[-1][1]
        for index, (name, each) in enumerate(columns[:-1]):
            if each.channels != truth.channels:
                raise ValueError(
                    f"of {name} and the reference, one is RGB and one is not; pass both as ops.rgb_to_luma"
                )
            pair = each.data, truth.data.to(each.data.device)
            scores = f"{psnr(*pair, luma=luma):.2f} / {ssim(*pair, luma=luma, data_range=2 if luma else 1):.4f}"
            error = (each.center.cpu() - truth.center.cpu()).abs().mean(0)
            panels[index] = panels[index]._replace(error=error, scores=scores)
        panels[-1] = panels[-1]._replace(scores="PSNR / SSIM\n" + ("luma, range 2" if luma else "RGB, range 1"))
    return draw_comparison(panels, title=panels[-1].name, boxes=boxes, width=width, full_scale=full_scale)


def central_line(views: Tensor) -> Tensor:
    """Cut (U, V, C, H, W) views to those that a comparison shows: the central row, or the only column."""
    return views if views.shape[1] == 1 else views[len(views) // 2][None]


def check_width(width: float | None) -> None:
    """Refuse a figure's width that cannot be in inches."""
    if width is not None and not _WIDTHS[0] <= width <= _WIDTHS[1]:
        raise ValueError(f"expected a width of {_WIDTHS[0]} to {_WIDTHS[1]} inches, such as 3.3 or 7, got {width}")


def draw_comparison(
    panels: Sequence[Panel], *, title: str, boxes: Sequence[Box] | int, width: float | None, full_scale: float | None
) -> "Figure":
    """Draw the last panel's centre view under a `title`, and a column for each panel. The rest is as in `compare`."""
    from .sheet import Sheet

    check_width(width)
    centres = torch.stack([as_rgb(_centre(panel.views)) for panel in panels])
    size = centres.shape[2], centres.shape[3]
    chosen = _choose_boxes(centres, boxes) if isinstance(boxes, int) else _checked_boxes(boxes, size)
    errors = [_crop(panel.error, box) for panel in panels if panel.error is not None for box in chosen]
    highest = full_scale or max([1e-3, *(float(error.quantile(0.99)) for error in errors)])

    # What one box takes of a column is `units` sides of a crop high, with `gaps`.
    units, gaps, aspect = 1 + _EPI_SHARE + bool(errors), _GAP * (3 + bool(errors)), size[1] / size[0]
    side, columns, beside = _layout(len(panels), len(chosen) * units * aspect, width)
    start = _GAP + (beside + _GAP if beside else 0)
    width = width or start + columns * (side + _GAP)
    names, scores = [_wrapped(p.name, side) for p in panels], [_fitted(p.scores, side) for p in panels]
    above, below = (_GAP + _LINE * max(len(text.splitlines()) for text in texts) for texts in (names, scores))
    crops = len(chosen) * (units * side + gaps) - 2 * _GAP
    band, bands = above + crops + below + _GAP, math.ceil(len(panels) / columns)
    room = (beside, crops) if beside else (width - 2 * _GAP, _VIEW_HEIGHT)
    across = min(room[0], room[1] * aspect)
    title = _wrapped(title, room[0]).partition("\n")[0]
    view_top = above if beside else _GAP + _LINE
    first_top = 0 if beside else view_top + across / aspect + _GAP

    sheet = Sheet(width, first_top + bands * band)
    view = sheet.picture(centres[-1], _GAP + (room[0] - across) / 2, view_top, across, across / aspect, title=title)
    for number, box in enumerate(chosen):
        _outline(view, box, number, len(chosen), is_vertical=len(panels[0].views) > 1)
    for index, panel in enumerate(panels):
        left, top = start + index % columns * (side + _GAP), first_top + index // columns * band + above
        _draw_column(sheet, panel._replace(name=names[index]), chosen, (left, top, side), units * side + gaps, highest)
        if scores[index]:
            sheet.note(scores[index], left + side / 2, top + crops + _GAP, fontsize=6.5, va="top")
    if errors:  # In the place that the last column leaves empty.
        colors = next(image for axes in sheet.axes for image in axes.images if image.get_cmap().name == "inferno")
        sheet.scale(colors, "absolute error", left + _GAP, top + crops - side + _GAP, side - 2 * _GAP)
    return sheet


def _layout(count: int, view_sides: float, width: float | None) -> _Layout:
    """Fit `count` columns to a width, beside a whole view that would best be `view_sides` sides of a crop wide."""
    total = width or PAGE_WIDTH
    free, view_sides = total - _GAP * (count + 2), max(view_sides, 1)
    beside = min(free * view_sides / (count + view_sides), _VIEW_SHARE * total)
    side = max((free - beside) / count, _SMALLEST)
    if width is None and side > _LARGEST:
        return _Layout(_LARGEST, count, min(beside, _LARGEST * view_sides))
    if (beside := free - count * side) >= min(view_sides, 1.8) * side - 1e-6:
        return _Layout(side, count, beside)
    beside = _VIEW_BESIDE_BANDS * total if total > _TWO_COLUMNS else 0
    free = total - _GAP - (beside and beside + _GAP)
    bands = math.ceil(count / int(free / (_SMALLEST + _GAP)))
    columns = math.ceil(count / bands)
    return _Layout(free / columns - _GAP, columns, beside)


def _draw_column(
    sheet: "Sheet", panel: Panel, boxes: list[Box], place: tuple[float, float, float], pitch: float, highest: float
) -> None:
    """Draw each box's crop, EPI and error map, framed in the box's colour, from (left, top, side) downwards."""
    left, top, side = place
    for number, box in enumerate(boxes):
        crop, down = _crop(panel.views, box), top + number * pitch
        tiles = [sheet.picture(_centre(crop), left, down, side, side, title="" if number else panel.name)]
        epi = sheet.picture(_epi(crop), left, down + side + _GAP, side, side * _EPI_SHARE)
        if panel.error is not None:
            error, down = _crop(panel.error, box), down + side * (1 + _EPI_SHARE) + 2 * _GAP
            tiles.append(sheet.picture(error, left, down, side, side, cmap="inferno", vmin=0, vmax=highest))
        for axes in (*tiles, epi):
            axes.spines[:].set(visible=True, color=_color(number), linewidth=1)
        for axes in tiles if len(boxes) > 1 else ():
            _tag(axes, number, (-0.5, -0.5))


def _outline(view: "Axes", box: Box, number: int, count: int, is_vertical: bool) -> None:
    """Mark a box on the whole view, with a dashed line where its EPI is taken."""
    from matplotlib.patches import Rectangle

    y, x, length = box
    view.add_patch(Rectangle((x - 0.5, y - 0.5), length, length, fill=False, color=_color(number), linewidth=1.2))
    along, through = [-0.5, length - 0.5], [length // 2] * 2
    xs, ys = (through, along) if is_vertical else (along, through)
    view.plot([x + step for step in xs], [y + step for step in ys], color=_color(number), linewidth=0.6, linestyle="--")
    if count > 1:
        _tag(view, number, (x - 0.5, y - 0.5))


def _tag(axes: "Axes", number: int, corner: tuple[float, float]) -> None:
    """Write a box's number at a corner, since colours alone are lost in grey print."""
    background = {"facecolor": _color(number), "edgecolor": "none", "pad": 1}
    style: dict[str, Any] = {"textcoords": "offset points", "annotation_clip": False, "fontsize": 6, "va": "top"}
    axes.annotate(str(number + 1), corner, (1, -1), bbox=background, **style)


def _color(number: int) -> str:
    return _BOX_COLORS[number % len(_BOX_COLORS)]


def _wrapped(text: str, room: float) -> str:
    """Break a name into lines that fit the `room`: at spaces, after "=", or else anywhere but in a formula."""
    fits, is_latex = int(room / _LETTER), isinstance(text, LaTeX)
    word = r"(?:\$[^$]*\$|\S)+ *" if is_latex else rf"(?:[^ =]{{1,{fits - 1}}}=?|=) *"
    lines = [""]
    for piece in re.findall(word, one_line(text)):
        if lines[-1] and len(re.sub(r"\\[a-z]+|[$_^{}]" if is_latex else "$", "", lines[-1] + piece.rstrip())) > fits:
            lines.append("")
        lines[-1] += piece
    wrapped = "\n".join(line.rstrip() for line in lines)
    return LaTeX(wrapped) if is_latex else wrapped


def _fitted(scores: str, room: float) -> str:
    """Close up scores that have " / " between them, or put them on a line each, if they do not fit the `room`."""
    ways = [scores.replace(" / ", between) for between in (" / ", "/", "\n")]
    return next((way for way in ways if max(map(len, way.split("\n"))) * _DIGIT <= room), ways[-1])


def _centre(views: Tensor) -> Tensor:
    return views[len(views) // 2, views.shape[1] // 2]


def _crop(images: Tensor, box: Box) -> Tensor:
    y, x, length = box
    return images[..., y : y + length, x : x + length]


def _epi(line: Tensor) -> Tensor:
    """Return the EPI through the middle of a square crop: horizontal for a row of views, and vertical for a column."""
    middle = line.shape[-1] // 2
    return (line[0, :, :, middle] if len(line) == 1 else line[:, 0, :, :, middle]).movedim(0, 1)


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

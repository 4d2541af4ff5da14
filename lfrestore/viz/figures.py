"""Figures of one light field. Each is a Matplotlib figure, as wide as a page's text."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from .. import ops
from ..geometry.disparity import disparity_or_estimate
from ..geometry.orientation import consistent_order, reorder_views
from ..inference import restore
from ..lightfield import LightField, LightFieldLike, as_disparity_map, as_light_field
from ..metrics import HCI_BORDER, badpix, mse_x100
from .focus import focused, through_focus
from .images import PAGE_WIDTH, shrunk
from .maps import DEFAULT_COLORMAP, default_limits

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_GAP, _TITLE, _BAR = 0.05, 0.22, 0.62
_TALLEST, _NARROWEST = 9.0, 1.0
_GRID_PIXELS = 2100
_MAP_LINES = 0.8  # Occlusion maps are mostly white.
_LINE_COLORS = "#ff3b30", "#00b7ff"


def view_grid(light_field: LightFieldLike) -> "Figure":
    """Draw all views of a light field in their grid, as a Matplotlib figure.

    Example:
        >>> figure = view_grid(torch.rand(3, 5, 3, 8, 6))
    """
    return _grid(as_light_field(light_field).data)


def center_views(light_fields: Mapping[str, LightFieldLike]) -> "Figure":
    """Draw the centre views of several light fields in a row, each under its name, as a Matplotlib figure.

    Raises:
        ValueError: if `light_fields` is not a dict with one entry or more.

    Example:
        >>> figure = center_views({"noise": torch.rand(3, 5, 3, 8, 6)})
    """
    if not isinstance(light_fields, Mapping) or not light_fields:
        raise ValueError("expected at least one light field, as {name: light field}")
    return _row([(as_light_field(each).center, str(name), "", {}) for name, each in light_fields.items()])


def epis(light_field: LightFieldLike, y: int | None = None, x: int | None = None) -> "Figure":
    """Draw the centre view and two of its epipolar-plane images, as a Matplotlib figure.

    The horizontal EPI of row `y` lies below the view, and the vertical EPI of column `x` beside it. Both pass through
    the middle by default.

    Raises:
        ValueError: if `y` or `x` lies outside the views.

    Example:
        >>> figure = epis(torch.rand(3, 5, 3, 8, 6), y=2)
    """
    from .sheet import Sheet

    source = as_light_field(light_field)
    (rows, columns), (height, width) = source.grid, source.size
    y, x = height // 2 if y is None else y, width // 2 if x is None else x
    if not (0 <= y < height and 0 <= x < width):
        raise ValueError(f"expected y and x within views of {height}x{width}, got {y} and {x}")
    inch, thickness = 4.2 / max(height, width), 0.45
    across, down = width * inch, height * inch
    sheet = Sheet(across + thickness + 3 * _GAP, down + thickness + 3 * _GAP)
    centre = sheet.picture(source.center, _GAP, _GAP, across, down)
    centre.axhline(y, color=_LINE_COLORS[0], linewidth=0.8)
    centre.axvline(x, color=_LINE_COLORS[1], linewidth=0.8)
    horizontal = sheet.picture(source.data[rows // 2, :, :, y].movedim(0, 1), _GAP, down + 2 * _GAP, across, thickness)
    vertical = source.data[:, columns // 2, :, :, x].movedim(0, 2)
    for axes, color in zip(
        (horizontal, sheet.picture(vertical, across + 2 * _GAP, _GAP, thickness, down)), _LINE_COLORS, strict=True
    ):
        axes.spines[:].set(visible=True, color=color, linewidth=1.2)
    return sheet


def refocused(
    light_field: LightFieldLike, disparities: Sequence[float] | float | None = None, aperture: float | None = None
) -> "Figure":
    """Draw photographs that are focused at several depths, as a Matplotlib figure.

    Args:
        light_field: a `LightField`, or (U, V, C, H, W) views.
        disparities: where to focus. By default at a low, a middle and a high disparity of the scene.
        aperture: use only the views within this many steps of the centre. By default, all.

    Raises:
        ValueError: if `disparities` is empty, or `aperture` is negative.

    Example:
        >>> figure = refocused(torch.rand(3, 5, 3, 8, 6), [0, 1])
    """
    source = as_light_field(light_field)
    source = reorder_views(source, consistent_order(source))
    chosen = through_focus(source, 3) if disparities is None else torch.as_tensor(disparities).flatten().tolist()
    if not chosen:
        raise ValueError("expected at least one disparity to focus at")
    return _row([(focused(source, d, aperture), f"Focused at disparity {d:.2f}", "", {}) for d in chosen])


def disparity_map(disparity: LightFieldLike, truth: LightFieldLike | None = None) -> "Figure":
    """Draw a disparity map with its colour bar, as a Matplotlib figure.

    Args:
        disparity: an (H, W) map, or a light field. One without a map gets the plane sweep's estimate.
        truth: the ground truth, which adds its own panel, the errors, BadPix and MSE.

    Raises:
        ValueError: if `disparity` is not one map or a light field, or `truth` has another size.

    Example:
        >>> figure = disparity_map(torch.rand(8, 6))
    """
    estimate = _own_or_estimated(disparity)
    true = None if truth is None else as_disparity_map(truth).detach().squeeze(0).float()
    low, high = default_limits(estimate if true is None else true)
    colors, unit = {"cmap": DEFAULT_COLORMAP, "vmin": low, "vmax": high}, "pixels a view"
    if true is None:
        return _row([(estimate, "Disparity", unit, colors)])
    border = HCI_BORDER if min(true.shape) > 2 * HCI_BORDER else 0
    bad, mse = badpix(estimate, true, border=border), mse_x100(estimate, true, border=border)
    errors = estimate - true.to(estimate.device), f"BadPix {bad:.2f}%, MSE x100 {mse:.2f}", "error"
    signed = {"cmap": "RdBu_r", "vmin": -0.2, "vmax": 0.2}
    return _row([(estimate, "Estimate", "", colors), (true, "Truth", unit, colors), (*errors, signed)])


@torch.no_grad()
def occlusion_maps(light_field: LightFieldLike) -> "Figure":
    """Draw `ops.occlusion_maps` for every view, as a Matplotlib figure. Occluded pixels are dark.

    It uses the light field's own disparity, or else an estimate.

    Example:
        >>> figure = occlusion_maps(LightField(torch.rand(2, 3, 1, 8, 6), torch.zeros(8, 6)))
    """
    source = as_light_field(light_field)
    source = reorder_views(source, order := consistent_order(source))
    maps = order.undo(ops.occlusion_maps(source.data[None], disparity_or_estimate(source)[None])[0])
    return _grid(maps, "agreement with the centre view", cmap="gray", vmin=0.5, vmax=1)


def _own_or_estimated(value: LightFieldLike) -> Tensor:
    if isinstance(value, LightField) or value.ndim > 3:
        source = as_light_field(value)
        value = restore(source, "plane_sweep") if source.disparity is None else source
    if (found := as_disparity_map(value).squeeze(0)).ndim != 2:
        raise ValueError(f"expected one (H, W) map or a light field, got shape {tuple(found.shape)}")
    return found.detach().float()


def _row(panels: list[tuple[Tensor, str, str, dict[str, Any]]]) -> "Figure":
    """Draw panels of one height. Each is an image, its title, its colour bar's label or "", and `imshow` options."""
    from .sheet import Sheet

    aspects = [image.shape[-1] / image.shape[-2] for image, *_ in panels]
    spare = _GAP + sum(_GAP + _BAR * bool(label) for _, _, label, _ in panels)
    down = min((PAGE_WIDTH - spare) / sum(aspects), 4.2 / max(1, *aspects))
    down = min(max(down, _NARROWEST / max(aspects)), _TALLEST)
    widths = [down * aspect for aspect in aspects]
    sheet, left = Sheet(spare + sum(widths), _TITLE + down + 2 * _GAP), _GAP
    for across, (image, title, label, colors) in zip(widths, panels, strict=True):
        axes = sheet.picture(image, left, _TITLE, across, down, title=title, **colors)
        left += across + _GAP
        if label:
            sheet.scale(axes.images[0], label, left, _TITLE, down)
            left += _BAR
    return sheet


def _grid(views: Tensor, label: str = "", **colors: Any) -> "Figure":
    """Draw (U, V, C, H, W) views as one picture, with lines between them."""
    from .sheet import Sheet

    rows, columns, _, height, width = views.shape
    views = shrunk(views, _GRID_PIXELS / max(rows * height, columns * width))
    gap = max(1, max(views.shape[3:]) // 40)
    framed = torch.nn.functional.pad(views, [0, gap, 0, gap], value=_MAP_LINES if label else 1)
    mosaic = ops.to_mosaic(framed[None])[0, :, :-gap, :-gap]
    margin, bar = 0.3, _BAR * bool(label)
    inch = min((PAGE_WIDTH - margin - bar - 2 * _GAP) / mosaic.shape[2], _TALLEST / mosaic.shape[1])
    across, down = mosaic.shape[2] * inch, mosaic.shape[1] * inch
    sheet = Sheet(margin + across + bar + 2 * _GAP, _TITLE + down + 2 * _GAP)
    axes = sheet.picture(mosaic[0] if label else mosaic, margin, _TITLE, across, down, **colors)
    for u in range(rows):
        sheet.note(f"u={u}", margin / 2, _TITLE + down * (u + 0.5) / rows, fontsize=6.5)
    for v in range(columns):
        sheet.note(f"v={v}", margin + across * (v + 0.5) / columns, _TITLE / 2, fontsize=6.5)
    if label:
        sheet.scale(axes.images[0], label, margin + across + _GAP, _TITLE, min(down, 2.5))
    return sheet

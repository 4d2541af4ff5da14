"""Figures of one light field. Each is a Matplotlib figure, as wide as a page's text."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from .. import ops
from ..data.distance import disparity_of, swept
from ..lightfield import LightField, LightFieldLike, as_light_field
from ..metrics import HCI_BORDER, badpix, mse_x100
from .focus import disparity_range, focused, in_order, through_focus
from .images import PAGE_WIDTH, shrunk

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_GAP, _TITLE, _BAR = 0.05, 0.22, 0.62
_TALLEST = 9.0
_GRID_PIXELS = 2100
_LINE_COLORS = "#ff3b30", "#00b7ff"


def view_grid(light_field: LightFieldLike) -> "Figure":
    """Every view in its place.

    >>> figure = view_grid(torch.rand(3, 5, 3, 8, 6))
    """
    return _grid(as_light_field(light_field).data)


def center_views(light_fields: Mapping[str, LightFieldLike]) -> "Figure":
    """The centre views of light fields of one shape in a row, each under its name."""
    if not light_fields:
        raise ValueError("expected at least one light field, as {name: light field}")
    return _row([(as_light_field(each).center, str(name), "", {}) for name, each in light_fields.items()])


def epis(light_field: LightFieldLike, y: int | None = None, x: int | None = None) -> "Figure":
    """The centre view, with the horizontal EPI of row `y` below it and the vertical EPI of column `x` beside it."""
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
    """`ops.refocus` at each of the `disparities`: by default a low, a middling and a high one."""
    source = in_order(as_light_field(light_field))
    chosen = through_focus(source, 3) if disparities is None else torch.as_tensor(disparities).flatten().tolist()
    if not chosen:
        raise ValueError("expected at least one disparity to focus at")
    return _row([(focused(source, d, aperture), f"Focused at disparity {d:.2f}", "", {}) for d in chosen])


def disparity_map(disparity: LightFieldLike, truth: LightFieldLike | None = None) -> "Figure":
    """An (H, W) map, or a light field's own or estimated one. With a `truth`, its errors and scores as well."""
    estimate = _map_of(disparity)
    true = None if truth is None else _map_of(truth, estimated=False)
    low, high = disparity_range(estimate if true is None else true)
    colors, unit = {"cmap": "viridis", "vmin": low, "vmax": max(high, low + 1e-3)}, "pixels a view"
    if true is None:
        return _row([(estimate, "Disparity", unit, colors)])
    border = HCI_BORDER if min(true.shape) > 2 * HCI_BORDER else 0
    bad, mse = badpix(estimate, true, border=border), mse_x100(estimate, true, border=border)
    errors = estimate - true.to(estimate.device), f"BadPix {bad:.2f}%, MSE x100 {mse:.2f}", "error"
    signed = {"cmap": "RdBu_r", "vmin": -0.2, "vmax": 0.2}
    return _row([(estimate, "Estimate", "", colors), (true, "Truth", unit, colors), (*errors, signed)])


@torch.no_grad()
def occlusion_maps(light_field: LightFieldLike) -> "Figure":
    """`ops.occlusion_maps` for every view, from the light field's own or estimated disparity. Dark is hidden."""
    source = in_order(as_light_field(light_field))
    maps = ops.occlusion_maps(source.data[None], disparity_of(source)[None])[0]
    return _grid(maps, "agreement with the centre view", cmap="gray", vmin=0.5, vmax=1)


def _map_of(value: LightFieldLike, estimated: bool = True) -> Tensor:
    if not isinstance(value, LightField) and value.ndim == 2:
        return torch.as_tensor(value).detach().float()
    source = as_light_field(value)
    if source.disparity is None and not estimated:
        raise ValueError("the truth must be an (H, W) map, or a light field that has its disparity")
    return swept(in_order(source).data) if source.disparity is None else source.disparity


def _row(panels: list[tuple[Tensor, str, str, dict[str, Any]]]) -> "Figure":
    """Panels of one shape: each an image, its title, the label of its colour bar if it has one, and its colours."""
    from .sheet import Sheet

    height, width = panels[0][0].shape[-2:]
    spare = _GAP + sum(_GAP + _BAR * bool(label) for _, _, label, _ in panels)
    across = max(1.0, min((PAGE_WIDTH - spare) / len(panels), 4.2 * min(1, width / height)))
    down = min(across * height / width, _TALLEST)
    sheet, left = Sheet(spare + across * len(panels), _TITLE + down + 2 * _GAP), _GAP
    for image, title, label, colors in panels:
        axes = sheet.picture(image, left, _TITLE, across, down, title=title, **colors)
        left += across + _GAP
        if label:
            sheet.scale(axes.images[0], label, left, _TITLE, down)
            left += _BAR
    return sheet


def _grid(views: Tensor, label: str = "", **colors: Any) -> "Figure":
    """(U, V, C, H, W) as one picture, with white between the views."""
    from .sheet import Sheet

    rows, columns, _, height, width = views.shape
    views = shrunk(views, _GRID_PIXELS / max(rows * height, columns * width))
    gap = max(1, max(views.shape[3:]) // 40)
    mosaic = ops.to_mosaic(torch.nn.functional.pad(views, [0, gap, 0, gap], value=1)[None])[0, :, :-gap, :-gap]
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

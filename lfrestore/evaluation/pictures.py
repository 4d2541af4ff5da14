"""What a report keeps of a model's output, and the comparison figure that is drawn from it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor

from ..utils.suggest import unknown_name
from ..viz.comparison import Box, Panel, central_line, draw_comparison
from .protocol import EvaluatedModel
from .score_table import Digits, checked_digits

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from .report import Report


class Picture(NamedTuple):
    """Hold the central line of views of one output, and of its target, as (U, V, C, H, W) bytes.

    `error` is the centre view's (H, W) absolute error, on the channels that were scored. Without one, the scene has no
    target, and `reference` is its input.
    """

    output: Tensor
    reference: Tensor
    error: Tensor | None = None


def take_picture(evaluated: EvaluatedModel, views: Tensor, output: Tensor, target: Tensor, has_target: bool) -> Picture:
    """Keep what a figure needs of a model's `output` for the input `views`."""
    if views.shape[:2] == output.shape[:2]:
        colored = evaluated.in_color(central_line(output), central_line(views))
    else:
        colored = central_line(evaluated.in_color(output, views))
    centre = [(x[len(x) // 2, x.shape[1] // 2])[None, None] for x in (output, target)]
    error = torch.sub(*evaluated.comparable(*centre)).abs().mean((0, 1, 2)).cpu() if has_target else None
    shown, reference = (x.clamp(0, 1).mul(255).round().byte().cpu() for x in (colored, central_line(target)))
    return Picture(shown, reference, error)


def report_figure(
    report: "Report",
    scene: str | None,
    boxes: Sequence[Box] | int,
    width: float | None,
    digits: Digits,
    full_scale: float | None,
) -> "Figure":
    """Draw the figure that `Report.figure` describes."""
    kept = list(dict.fromkeys(place for run in report.runs for place in run.pictures))
    advice = "score it with keep= (--scene), and save reports as .npz (--npz), since JSON holds no pictures"
    if not kept:
        raise ValueError(f"this report has no pictures of restored views; to draw a scene, {advice}")
    if not (places := [place for place in kept if scene is None or names_scene(scene, *place)]):
        raise ValueError(f"{unknown_name('kept scene', str(scene), map('/'.join, kept))}; for another, {advice}")
    if scene is not None and len(places) > 1:
        raise ValueError(f"several scenes are named {scene}; choose from: {', '.join(map('/'.join, places))}")
    place = next((place for place in places if all(place in run.pictures for run in report.runs)), places[0])
    if lacking := [run.model for run in report.runs if place not in run.pictures]:
        raise ValueError(
            f"{', '.join(lacking)} has no picture of {'/'.join(place)}; select the other rows, or {advice}"
        )

    names, panels = report.metrics[:2], []
    decimals, first = checked_digits(digits, report.metrics), report.runs[0].pictures[place]
    for run in report.runs:
        picture = run.pictures[place]
        if not torch.equal(picture.reference, first.reference):
            raise ValueError(f"{run.model} and {report.runs[0].model} were scored on different {'/'.join(place)}s")
        scores = next((each.metrics for each in run.scenes if (each.dataset, each.scene) == place), {})
        text = " / ".join(f"{scores[name]:.{decimals[name]}f}" if name in scores else "-" for name in names)
        panels.append(Panel(run.model, picture.output / 255, picture.error, text))
    legend = " / ".join(map(str.upper, names))
    panels.append(Panel("Input" if first.error is None else "Reference", first.reference / 255, None, legend))
    return draw_comparison(panels, title=place[1], boxes=boxes, width=width, full_scale=full_scale)


def names_scene(name: str, dataset: str, scene: str) -> bool:
    """Tell whether `name` is a scene's own, or its set's and its own with a slash between."""
    return name in (scene, f"{dataset}/{scene}")

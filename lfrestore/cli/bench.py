"""`lfrestore bench`."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from .choosing import trained_model
from .options import (
    MODEL_HELP,
    Backbone,
    Degrading,
    Device,
    Overwrite,
    Precision,
    Reading,
    Scale,
    Seed,
    SelfEnsemble,
    Tile,
    ToViews,
)
from .reporting import Labels, Reporting, checked_labels

if TYPE_CHECKING:
    from ..evaluation.labels import Entry


def bench(
    data: Annotated[
        Path, Argument(metavar="DATA", help="BasicLFSR's datasets/ or data_for_test/, or any <set>/<scene> tree.")
    ],
    model: Annotated[list[str] | None, Option(metavar="NAME", help=f"{MODEL_HELP} Repeat it to compare.")] = None,
    weights: Annotated[
        list[Path] | None, Option(metavar="FILE", help="A .safetensors or .pth file. Repeat it, in the models' order.")
    ] = None,
    label: Labels = None,
    scale: Scale = None,
    to_views: ToViews = None,
    protocol: Annotated[
        str | None,
        Option(metavar="NAME", help="basiclfsr, lf-dmnet, distgasr or full-frame. By default, the task's own."),
    ] = None,
    reference: Annotated[
        Path | None, Option(metavar="DIR", help="Targets with the same names; DATA then holds the inputs.")
    ] = None,
    metric: Annotated[list[str] | None, Option(metavar="NAME", help="Compute only this. Repeat it for more.")] = None,
    self_ensemble: SelfEnsemble = False,
    save_views: Annotated[Path | None, Option(metavar="DIR", help="Write the restored views.")] = None,
    error_maps: Annotated[Path | None, Option(metavar="DIR", help="Write the centre views' errors.")] = None,
    ntire: Annotated[
        Path | None, Option(metavar="FILE.zip", help="Score nothing: enlarge low-resolution DATA into a submission.")
    ] = None,
    device: Device = None,
    precision: Precision = None,
    tile: Tile = None,
    seed: Seed = 0,
    backbone: Backbone = None,
    overwrite: Overwrite = False,
    *,
    reporting: Reporting,
    degrading: Degrading,
    reading: Reading,
) -> None:
    """Score models on a data set, beside the published figures.

    With --blur or --noise, super-resolution follows LF-DMnet's protocol. With --scale 1 and --noise, it scores
    denoising, on RGB. With --to-views 7x7, models make the central 7x7 views from their corners, or from --views of
    them, and are scored on the new ones under DistgASR's protocol.

    Example: lfrestore bench datasets --model bicubic --model oht_t --scale 4 --json scores.json
    """
    from .. import evaluation
    from ..evaluation.models import evaluated_models
    from ..utils.axes import parse_grid

    reporting.check(overwrite)
    keywords = reading.keywords()
    views = keywords.pop("views")
    models = _paired(model or [], weights or [], scale, views, backbone)
    if label:
        labels = checked_labels(label, len(models))
        models = [entry._replace(label=text) for entry, text in zip(models, labels, strict=True)]
    keywords |= {"protocol": protocol, "self_ensemble": self_ensemble, "overwrite": overwrite}
    keywords |= {"device": device, "precision": precision, "tile": tile}
    if ntire is not None:
        if degrading.is_given:
            raise ValueError("--ntire takes inputs as they are; leave --blur, --noise, --camera and --water out")
        if (
            len(models) > 1
            or any((reporting.files, reference, save_views, error_maps, to_views))
            or scale not in (None, 4)
        ):
            raise ValueError("--ntire takes one model at x4, and writes nothing but the submission")
        print(f"Wrote {ntire}: {evaluation.write_submission(models[0].model, data, ntire, **keywords)} scenes")
        return
    if degrading.is_given:
        if scale is None:  # Only the models know it.
            with evaluated_models([entry.model for entry in models], device=device) as ready:
                models = [entry._replace(model=each.model) for entry, each in zip(models, ready, strict=True)]
                scale = ready[0].spec.scale or 1
        keywords["degradation"] = degrading.steps(scale)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", evaluation.ScoreWarning)  # The table has them.
        keywords |= {
            "save_views": save_views,
            "error_maps": error_maps,
            "seed": seed,
            "to_views": None if to_views is None else parse_grid(to_views),
            "metrics": metric,
            "keep": reporting.scene or (None if reporting.figure or reporting.npz else []),
        }
        report = evaluation.evaluate(models, data, scale=scale, reference=reference, views=views, **keywords)
    if any(run.scenes for run in report.runs):
        reporting.write(report, overwrite)
    if failures := [*report.failure_lines(), *report.write_errors]:
        raise ValueError(failures[0] + (f" (and {len(failures) - 1} more)" if failures[1:] else ""))


def _paired(
    names: list[str], weights: list[Path], scale: int | None, views: tuple[int, int] | None, backbone: str | None
) -> list["Entry"]:
    """Give each model its weights. Files go in order to the models that have any, or else to those that they name."""
    from ..evaluation.labels import Entry
    from ..models import WEIGHTLESS
    from ..models.files import is_model_file
    from ..registry.models import backbone_for, model_in

    def owner(path: Path) -> str | None:
        try:
            return model_in(path)
        except ValueError:
            return None

    if not names and not weights:
        raise ValueError("name a model with --model NAME or --weights FILE; `lfrestore models` lists them")
    waiting = [index for index, name in enumerate(names) if name not in WEIGHTLESS]
    given: dict[int, Path] = dict(zip(waiting, weights, strict=True)) if len(waiting) == len(weights) else {}
    rows: list[str | None] = [*names]
    for path in [] if given else weights:
        named = owner(path)
        free = [index for index in waiting if index not in given]
        takers = [index for index in free if names[index] == named]
        takers += [index for index in free if is_model_file(names[index])]
        if not takers:
            rows.append(None)
        given[takers[0] if takers else len(rows) - 1] = path

    def entry(name: str | None, path: Path | None) -> Entry:
        if path is None:
            return Entry(str(name))
        return Entry(trained_model(name, path, scale, views, backbone=backbone_for(path, backbone)), weights=path)

    return [entry(name, given.get(index)) for index, name in enumerate(rows)]

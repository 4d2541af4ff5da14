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
)

if TYPE_CHECKING:
    from ..evaluation.models import Model


def bench(
    data: Annotated[
        Path, Argument(metavar="DATA", help="BasicLFSR's datasets/ or data_for_test/, or any <set>/<scene> tree.")
    ],
    model: Annotated[list[str] | None, Option(metavar="NAME", help=f"{MODEL_HELP} Repeat it to compare.")] = None,
    weights: Annotated[
        list[Path] | None, Option(metavar="FILE", help="A .safetensors or .pth file. Repeat it, in the models' order.")
    ] = None,
    label: Annotated[
        list[str] | None, Option(metavar="TEXT", help="A row's name in the table. Repeat it, in the models' order.")
    ] = None,
    scale: Scale = None,
    protocol: Annotated[
        str | None, Option(metavar="NAME", help="basiclfsr, lf-dmnet or full-frame. By default, the task's own.")
    ] = None,
    reference: Annotated[
        Path | None, Option(metavar="DIR", help="Targets with the same names; DATA then holds the inputs.")
    ] = None,
    metric: Annotated[list[str] | None, Option(metavar="NAME", help="Compute only this. Repeat it for more.")] = None,
    self_ensemble: SelfEnsemble = False,
    json: Annotated[Path | None, Option(metavar="FILE", help="Write every score as JSON.")] = None,
    csv: Annotated[Path | None, Option(metavar="FILE", help="Write every score as CSV.")] = None,
    markdown: Annotated[Path | None, Option(metavar="FILE", help="Write the table as Markdown.")] = None,
    latex: Annotated[Path | None, Option(metavar="FILE", help="Write the table as LaTeX.")] = None,
    by_scene: Annotated[bool, Option("--by-scene", help="Print a column for each scene too.")] = False,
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
    degrading: Degrading,
    reading: Reading,
) -> None:
    """Score models on a data set, beside the published figures.

    With --blur or --noise, super-resolution follows LF-DMnet's protocol. With --scale 1 and --noise, it scores
    denoising, on RGB.

    Example: lfrestore bench datasets --model bicubic --model oht_t --scale 4 --json scores.json
    """
    from .. import evaluation
    from ..evaluation.models import evaluated_models
    from ..utils.paths import as_path, check_writable

    asked = {"json": json, "csv": csv, "markdown": markdown, "latex": latex}
    files = {kind: as_path(path) for kind, path in asked.items() if path is not None}
    for path in files.values():
        if path.is_dir() or list(files.values()).count(path) > 1:
            raise ValueError(f"each report needs a file of its own, got {path}")
        check_writable(path, overwrite)
    keywords = reading.keywords()
    views = keywords.pop("views")
    models = _paired(model or [], weights or [], scale, views, backbone)
    if label and not len(set(label)) == len(label) == len(models):
        raise ValueError(f"expected a different --label for each of the {len(models)} models, got {', '.join(label)}")
    keywords |= {"protocol": protocol, "self_ensemble": self_ensemble, "overwrite": overwrite}
    keywords |= {"device": device, "precision": precision, "tile": tile}
    if ntire is not None:
        if degrading.is_given:
            raise ValueError("--ntire takes inputs as they are; leave --blur, --noise, --camera and --water out")
        if len(models) > 1 or files or reference or save_views or error_maps or scale not in (None, 4):
            raise ValueError("--ntire takes one model at x4, and writes nothing but the submission")
        print(f"Wrote {ntire}: {evaluation.write_submission(models[0], data, ntire, **keywords)} scenes")
        return
    if degrading.is_given:
        if scale is None:  # Only the models know it.
            with evaluated_models(models, device=device) as ready:
                models, scale = [each.model for each in ready], ready[0].spec.scale or 1
        keywords["degradation"] = degrading.steps(scale)
    labelled = dict(zip(label, models, strict=True)) if label else models
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", evaluation.ScoreWarning)  # The table has them.
        keywords |= {
            "save_views": save_views,
            "error_maps": error_maps,
            "seed": seed,
            "metrics": metric,
        }
        report = evaluation.evaluate(labelled, data, scale=scale, reference=reference, views=views, **keywords)
    if any(run.scenes for run in report.runs):
        print(report.table(by_scene=by_scene).text())
        for kind, path in files.items():
            report.save(path, kind=kind, overwrite=overwrite)
    if failures := [*report.failure_lines(), *report.write_errors]:
        raise ValueError(failures[0] + (f" (and {len(failures) - 1} more)" if failures[1:] else ""))


def _paired(
    names: list[str], weights: list[Path], scale: int | None, views: tuple[int, int] | None, backbone: str | None
) -> list["Model"]:
    """Give each model its weights. Files go in order to the models that have any, or else to those that they name."""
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
    return [
        trained_model(name, given[index], scale, views, backbone=backbone_for(given[index], backbone))
        if index in given
        else str(name)
        for index, name in enumerate(rows)
    ]

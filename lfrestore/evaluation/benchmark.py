"""`evaluate`: several models on the scenes of a data set."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from ..data.items import is_path
from ..degradations import DegradationLike, Water, as_degradation
from ..degradations.base import steps_of
from ..io import save
from ..io.basiclfsr import settings_of_file
from ..lightfield import LightField
from ..utils.errors import USER_ERRORS
from ..utils.memory import memory_errors
from ..utils.paths import PathLike, as_path, check_writable
from ..utils.suggest import unknown_name
from ..viz import error_map
from .cost import count_flops
from .labels import Entry, as_entries, identify
from .merging import named
from .metric_sets import Metrics, choose_metrics, describe_metrics
from .models import Models, evaluated_models
from .pictures import names_scene, take_picture
from .protocol import EvaluatedModel
from .published import published_rows
from .report import Report, Run, ScoreWarning, remark_lines
from .scenes import Data, SceneInMemory, SceneSet
from .scoring import Scored, describe_run, score_scenes


def evaluate(
    models: Models | Sequence[Entry],
    data: Data,
    *,
    scale: int | None = None,
    protocol: str | None = None,
    reference: Data | None = None,
    degradation: DegradationLike | None = None,
    water: Water | str | None = None,
    metrics: Metrics | None = None,
    views: tuple[int, int] | None = None,
    to_views: tuple[int, int] | None = None,
    self_ensemble: bool = False,
    device: torch.device | str | None = None,
    precision: str | None = None,
    tile: int | None = None,
    seed: int = 0,
    backbone: PathLike | None = None,
    save_views: PathLike | None = None,
    error_maps: PathLike | None = None,
    keep: Sequence[str] | str | None = None,
    overwrite: bool = False,
    progress: bool = True,
    **reading: Any,
) -> Report:
    """Score models on every scene under `data`, and return a table that shows itself.

    A scene that cannot be read or run is named in a warning and in the report, and its set gets no mean.
    Dark views and flat scenes, which any model gets right, are named likewise, and left out of the means.

    Args:
        models: one or a list of modules, names with shipped weights, or weights files; or a dict of them by label.
            Without labels, models of one name are told apart by the arguments that differ.
        data: BasicLFSR's `datasets/` or `data_for_test/`, or any `<set>/<scene>` tree that `load` reads; a
            light field; or a list, dict or `Dataset` of light fields or of (input, target) pairs. A list may hold
            folders too.
        scale: by default that of the degradation, or of the modules and weights files, or else 4.
        protocol: "full-frame" runs models as `restore` does. Super-resolution defaults to "basiclfsr", or to
            "lf-dmnet" if the degradation does more than downsample. New views default to "distgasr".
        reference: targets with the same scene names. `data` then holds the inputs, as they are.
        degradation: makes the inputs from clean `data`, in place of the task's own way: one, or a list, as in
            `degrade`. It must shrink the views by the models' scale.
        water: short for `degradation=Water(water)`, for underwater models. With no degradation and no `reference`,
            their `data` is under water already, and gets only the scores that need no reference.
        metrics: a list of the task's metrics by name and of your own functions, or a dict of them by label. By
            default all that the task has. A function gets one scene's output and target as (U, V, C, H, W), which
            for super-resolution are luma, and returns one number.
        views: the central (U, V): by default a model's own grid, or else all, but 5x5 of files for super-resolution.
            For new views, the grid of the given ones, by default 2x2.
        to_views: for models that make new views, the central (U, V) of each scene that they must make, by default 7x7.
            They get `views` of those, evenly spaced from corner to corner, and are scored on the others.
        self_ensemble: average over the eight rotations and reflections of each input.
        device: as in `restore`.
        precision: as in `restore`, but fp32 by default under every protocol except "full-frame".
        tile: as in `restore`, except under "basiclfsr".
        seed: for a degradation that draws random numbers, and for a model that draws noise.
        backbone: for weights files, as in `create_model`.
        save_views: a folder for the outputs, as `<model>/<set>/<scene>/`.
        error_maps: a folder for the centre view's error, as `<model>/<set>/<scene>.png`.
        keep: the scenes that `Report.figure` can draw, as "scene" or "set/scene". By default the first. Each takes
            memory for one row of views of each model.
        overwrite: write into those folders even if they hold something.
        progress: show a bar.
        reading: `grid`, `layout`, `axes`, `key` and `peak`, as in `load`.

    Returns:
        A `Report`, with each model's scores for each scene and set.

    Raises:
        ValueError: `data` holds no scene, the models differ in task or scale, or the degradation does not fit them.

    Example:
        >>> from lfrestore.degradations import Downsample, Noise
        >>> report = evaluate("bicubic", [torch.rand(3, 5, 3, 32, 24)], degradation=[Downsample(2), Noise(15)])
        >>> list(report["bicubic"].mean)
        ['psnr', 'ssim']
    """
    views_folder, maps_folder = (None if path is None else as_path(path) for path in (save_views, error_maps))
    for folder in filter(None, (views_folder, maps_folder)):
        check_writable(folder, overwrite)
    if water is not None and degradation is not None:
        raise ValueError("pass either water= or degradation=; a list of degradations may hold a Water")
    asked = degradation if water is None else Water(water) if isinstance(water, str) else water
    chosen = None if asked is None else as_degradation(asked)
    if scale is None and is_path(data) and chosen is None:
        scale = (settings_of_file(as_path(data)) or (None, None))[1]
    entries = as_entries(models)
    is_labelled = len({entry.label for entry in entries} - {None}) == len(entries)
    with evaluated_models(
        {str(entry.label): entry.model for entry in entries} if is_labelled else [entry.model for entry in entries],
        scale=scale,
        protocol=protocol,
        device=device,
        precision=precision,
        tile=tile,
        self_ensemble=self_ensemble,
        seed=seed,
        backbone=backbone,
        degradation=chosen,
        views=views,
        to_views=to_views,
    ) as ready:
        if water is not None and (ready[0].task.has_targets(None) or reference is not None):
            raise ValueError("water= (--water) is for underwater models, in place of reference= (--reference)")
        scenes = SceneSet.find(data, reference, ready, views, seed, reading)
        if maps_folder is not None and not scenes.has_targets:
            raise ValueError("error maps need targets; pass reference= (--reference) or water= (--water)")
        scorers, notes = choose_metrics(scenes.task, scenes.has_targets, metrics)
        notes[:0] = [step.note for step in (steps_of(chosen) if chosen else []) if step.note]
        definitions = describe_metrics(scorers, on_luma=scenes.task.scores_luma)
        kept = _scenes_to_keep(scenes, keep)
        runs = named([_start_run(*pair, scenes, definitions) for pair in zip(entries, ready, strict=True)])
        ready = [replace(each, label=run.model) for each, run in zip(ready, runs, strict=True)]
        pictures = {run.model: run.pictures for run in runs}
        write_errors = []
        for scored in score_scenes(scenes, ready, runs, progress, scorers):
            try:
                with memory_errors("memory ran out"):
                    _write_outputs(scored, views_folder, maps_folder)
                    if (place := (scored.scene.dataset, scored.scene.name)) in kept:
                        pictures[scored.evaluated.label][place] = take_picture(
                            scored.evaluated, scored.views, scored.output, scored.target, scenes.has_targets
                        )
            except USER_ERRORS as error:
                scene = f"{scored.scene.dataset}/{scored.scene.name}"
                write_errors.append(f"{scene} was scored for {scored.evaluated.label}, but not written: {error}")
            del scored  # Or the device would hold its output while the next model runs.
    findings = [*scenes.notes, *remark_lines(runs)]
    report = Report(runs, [*notes, *findings], write_errors, published_rows(scenes.task, scenes.scale, chosen))
    for message in (*findings, *report.failure_lines(), *write_errors):
        warnings.warn(message, ScoreWarning, stacklevel=2)
    return report


def _start_run(entry: Entry, evaluated: EvaluatedModel, scenes: SceneSet, definitions: str) -> Run:
    views, task = scenes.options.views, scenes.task
    run = describe_run(evaluated, views, count_flops(evaluated, views or (5, 5)), definitions)
    run.best = dict.fromkeys(list(task.metrics)[:1], "min" if task.lower_is_better else "max")
    if views is not None and task.given_views(views) is not None:
        run.to_views = task.output_grid(views)
    return replace(run, seed=evaluated.seed, identity=identify(entry, evaluated.model))


def _scenes_to_keep(scenes: SceneSet, keep: Sequence[str] | str | None) -> list[tuple[str, str]]:
    """Find the set and name of each scene whose pictures the report is to keep."""
    places = [(scene.dataset, scene.name) for scene in scenes.scenes]
    if not scenes.task.outputs_views:
        if keep:
            raise ValueError("the comparison figure is of views; draw disparity with viz.disparity_map")
        return []
    names = [keep] if isinstance(keep, str) else keep
    for name in names or ():
        if not any(names_scene(name, *place) for place in places):
            raise unknown_name("scene", name, map("/".join, places))
    return places[:1] if names is None else [p for p in places if any(names_scene(name, *p) for name in names)]


def _file_name(label: str) -> str:
    return re.sub(r'[\\/:*?"<>|]|^\.', "_", label)


def _write_outputs(scored: Scored, views_folder: Path | None, maps_folder: Path | None) -> None:
    scene, evaluated, views, output, target, bits = scored
    place = Path(_file_name(evaluated.label), scene.dataset)
    name = _file_name(scene.name) if isinstance(scene, SceneInMemory) else scene.name
    if views_folder is not None and output.ndim == 2:
        estimate = LightField(views, output.cpu(), disparity_estimated=True)
        save(estimate, views_folder / place / f"{name}.pfm", overwrite=True)
    elif views_folder is not None:
        restored = LightField(evaluated.in_color(output, views), bits=bits)
        save(restored, f"{views_folder / place / name}/", overwrite=True)
    if maps_folder is not None:
        picture = LightField(error_map(*evaluated.comparable(output, target))[None, None], bits=8)
        save(picture, maps_folder / place / f"{name}.png", overwrite=True)

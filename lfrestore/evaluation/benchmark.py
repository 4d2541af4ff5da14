"""`evaluate`: several models on the scenes of a data set."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from ..degradations.water import Water
from ..io import save
from ..io.basiclfsr import settings_of_file
from ..lightfield import LightField
from ..utils.errors import USER_ERRORS
from ..utils.memory import memory_errors
from ..utils.paths import PathLike, as_path, check_writable
from ..viz import error_map
from .cost import count_flops
from .metric_sets import choose_metrics, describe_metrics
from .models import Models, contenders
from .report import Report, ScoreWarning, remark_lines
from .scoring import SceneSet, Scored, describe_run, score_scenes


def evaluate(
    models: Models,
    data: PathLike,
    *,
    scale: int | None = None,
    protocol: str | None = None,
    reference: PathLike | None = None,
    water: Water | str | None = None,
    metrics: Sequence[str] | None = None,
    views: tuple[int, int] | None = None,
    self_ensemble: bool = False,
    device: torch.device | str | None = None,
    precision: str | None = None,
    tile: int | None = None,
    seed: int = 0,
    backbone: PathLike | None = None,
    save_views: PathLike | None = None,
    error_maps: PathLike | None = None,
    overwrite: bool = False,
    progress: bool = True,
    **reading: Any,
) -> Report:
    """Score models on every scene under `data`, and return a table that shows itself.

    A scene that cannot be read or run is named in a warning and in the report, and its set gets no mean.
    Dark views and flat scenes, which any model gets right, are named likewise, and left out of the means.

    Args:
        models: one or a list of modules, names with shipped weights, or weights files; or a dict of them by label.
        data: BasicLFSR's `datasets/` or `data_for_test/`, or any `<set>/<scene>` tree that `load` reads.
        scale: by default that of the modules and weights files, or else 4.
        protocol: "basiclfsr", the default for super-resolution, or "full-frame", which runs models as `restore` does.
        reference: a tree of targets with the same scene names. `data` then holds the inputs, as they are.
        water: for underwater models: `data` is clear, and is put under this simulated water. With neither this nor
            a `reference`, `data` is under water already, and gets only the scores that need no reference.
        metrics: the names of those to compute; by default all that the task has.
        views: the central (U, V): by default a model's own grid, or else 5x5 for super-resolution, or else all.
        self_ensemble: average over the eight turns and reflections of each input.
        device: as in `restore`.
        precision: as in `restore`, but fp32 by default under "basiclfsr".
        tile: as in `restore`, under "full-frame".
        seed: for a task that degrades its input at random, and for a model that draws noise.
        backbone: for weights files, as in `create_model`.
        save_views: a folder for the outputs, as `<model>/<set>/<scene>/`.
        error_maps: a folder for the centre view's error, as `<model>/<set>/<scene>.png`.
        overwrite: write into those folders even if they hold something.
        progress: show a bar.
        reading: `grid`, `layout`, `axes`, `key` and `peak`, as in `load`.
    """
    views_folder, maps_folder = (None if path is None else as_path(path) for path in (save_views, error_maps))
    for folder in filter(None, (views_folder, maps_folder)):
        check_writable(folder, overwrite)
    scale = scale or (settings_of_file(as_path(data)) or (None, None))[1]
    with contenders(
        models,
        scale=scale,
        protocol=protocol,
        device=device,
        precision=precision,
        tile=tile,
        self_ensemble=self_ensemble,
        seed=seed,
        backbone=backbone,
    ) as ready:
        scenes = SceneSet.find(data, reference, ready, views, seed, reading)
        if water is not None:
            if scenes.task != "underwater" or reference is not None:
                raise ValueError("water= (--water) is for underwater models, in place of reference= (--reference)")
            scenes = replace(scenes, water=Water(water) if isinstance(water, str) else water)
        has_targets = scenes.task != "underwater" or reference is not None or water is not None
        if maps_folder is not None and not has_targets:
            raise ValueError("error maps need targets; pass reference= (--reference) or water= (--water)")
        chosen, notes = choose_metrics(scenes.task, has_targets, metrics)
        if scenes.water is not None:
            notes.insert(0, f"The water is simulated, of Jerlov's type {scenes.water.type}.")
        definitions = describe_metrics(chosen, on_luma=scenes.task == "super_resolution")
        runs = [
            describe_run(each, scenes.options.views, count_flops(each, scenes.options.views or (5, 5)), definitions)
            for each in ready
        ]
        write_errors = []
        for scored in score_scenes(scenes, ready, runs, progress, chosen):
            try:
                with memory_errors("memory ran out"):
                    _write_outputs(scored, views_folder, maps_folder)
            except USER_ERRORS as error:
                scene = f"{scored.scene.dataset}/{scored.scene.name}"
                write_errors.append(f"{scene} was scored for {scored.contender.label}, but not written: {error}")
            del scored  # Or the device would hold its answer while the next model runs.
    findings = [*scenes.notes, *remark_lines(runs)]
    report = Report(runs, [*notes, *findings], write_errors)
    for message in (*findings, *report.failure_lines(), *write_errors):
        warnings.warn(message, ScoreWarning, stacklevel=2)
    return report


def _write_outputs(scored: Scored, views_folder: Path | None, maps_folder: Path | None) -> None:
    scene, contender, views, answer, target, bits = scored
    place = Path(re.sub(r'[\\/:*?"<>|]|^\.', "_", contender.label), scene.dataset)
    if views_folder is not None and answer.ndim == 2:
        estimate = LightField(views, answer.cpu(), disparity_estimated=True)
        save(estimate, views_folder / place / f"{scene.name}.pfm", overwrite=True)
    elif views_folder is not None:
        restored = LightField(contender.in_color(answer, views), bits=bits)
        save(restored, f"{views_folder / place / scene.name}/", overwrite=True)
    if maps_folder is not None:
        picture = LightField(error_map(*contender.comparable(answer, target))[None, None], bits=8)
        save(picture, maps_folder / place / f"{scene.name}.png", overwrite=True)

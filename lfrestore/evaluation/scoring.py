"""Scoring models on scenes, for `evaluate` and for a trainer's validation."""

import math
import time
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..data.catalog import SceneFile
from ..degradations.base import steps_of
from ..geometry.orientation import consistent_order
from ..geometry.view_order import ViewOrder
from ..inference.runner import order_for
from ..lightfield import LightField
from ..registry.metadata import count_parameters, weights_of
from ..tasks import Metric
from ..utils.errors import USER_ERRORS
from ..utils.memory import memory_errors
from ..utils.progress import progress_bar
from ..utils.threads import read_ahead
from .protocol import EvaluatedModel
from .report import Failure, Remark, Run, SceneScore
from .scenes import Pair, SceneSet
from .screening import screen


class Scored(NamedTuple):
    scene: SceneFile
    evaluated: EvaluatedModel
    views: Tensor
    output: Tensor
    target: Tensor
    bits: int | None


def describe_run(
    evaluated: EvaluatedModel, views: tuple[int, int] | None, flops: int | None, definitions: str = ""
) -> Run:
    record, parameters = weights_of(evaluated.model), count_parameters(evaluated.model)
    return Run(
        model=evaluated.label,
        task=evaluated.spec.task,
        protocol=evaluated.protocol,
        scale=evaluated.spec.scale or 1,
        views=views,
        self_ensemble=evaluated.self_ensemble,
        device=str(evaluated.device),
        precision=evaluated.precision,
        parameters=parameters,
        flops=flops,
        trained_on=(record and record.training_data) or ("not stated" if parameters else ""),
        definitions=definitions,
        degradation="" if evaluated.degradation is None else ", ".join(map(repr, steps_of(evaluated.degradation))),
    )


def score_scenes(
    scenes: SceneSet,
    ready: list[EvaluatedModel],
    runs: list[Run],
    progress: bool,
    metrics: Mapping[str, Metric] | None = None,
) -> Iterator[Scored]:
    """Add each scene's scores or failure to `runs`, and give each input, output and target as it is scored."""
    metrics = metrics or scenes.task.metrics
    with progress_bar("scoring", len(scenes.scenes), unit="scene", disable=not progress) as bar:
        for scene, reading in read_ahead(scenes.read, scenes.scenes):
            for evaluated, run in zip(ready, runs, strict=True):
                try:
                    with memory_errors(f"{evaluated.device} ran out of memory; take fewer views with views= (--views)"):
                        pair = reading.result()
                        output = _score(scene, pair, evaluated, run, metrics, progress)
                except USER_ERRORS as error:
                    run.failures.append(Failure(scene.dataset, scene.name, " ".join(str(error).split())))
                    continue
                yield Scored(scene, evaluated, pair.views, output, pair.target, pair.bits)
                del output  # Or the device would hold it while the next model runs.
            bar.update()


def _score(
    scene: SceneFile, pair: Pair, evaluated: EvaluatedModel, run: Run, metrics: Mapping[str, Metric], progress: bool
) -> Tensor:
    """Run the model, add its scores and remarks to `run`, and return its output."""
    order, about_order = _order_of_views(pair, evaluated)
    start = time.perf_counter()
    output = evaluated.predict(pair.views, progress, order)
    if evaluated.device.type != "cpu":
        torch.accelerator.synchronize(evaluated.device)
    seconds = time.perf_counter() - start
    if output.ndim == 2 and output.std() > 0 and torch.equal(output.cpu(), pair.target):
        raise ValueError("its disparity is this model's own estimate, saved earlier; put the true map in its place")
    given = evaluated.task.given_views((pair.views.shape[0], pair.views.shape[1]))
    counted, is_flat, remarks = screen(pair.target, evaluated.protocol, given)
    whole = tuple(map(evaluated.inside_border, evaluated.comparable(output, pair.target)))
    chosen = whole if counted is None else tuple(views[counted][None] for views in whole)
    scores = {}
    for name, metric in metrics.items():
        try:
            with memory_errors(f"{evaluated.device} ran out of memory in {name.upper()}"):
                value = metric(*(whole if getattr(metric, "needs_whole_grid", False) else chosen))
        except MemoryError:
            if name in evaluated.task.metrics or len(metrics) == 1:
                raise
            remarks.append(f"{name.upper()} ran out of memory for {run.model}, and is left out")
            continue
        if value is not None:
            if math.prod(np.shape(value)) != 1:
                raise ValueError(f"the metric {name} must give one number for a scene, got {tuple(np.shape(value))}")
            scores[name] = float(value)
    if any(map(math.isnan, scores.values())):
        raise ValueError(f"its scores are not numbers: {scores}")
    if is_flat:
        run.flat_scenes.append((scene.dataset, scene.name))
        remarks.append("Flat scenes are left out of any mean that has others")
    run.scenes.append(SceneScore(scene.dataset, scene.name, seconds, scores))
    run.remarks += [Remark(scene.dataset, scene.name, text) for text in (*about_order, *remarks)]
    return output


def _order_of_views(pair: Pair, evaluated: EvaluatedModel) -> tuple[ViewOrder, list[str]]:
    """Find the order that the input shows, or that a true disparity is for, and remark on a wrong one."""
    if evaluated.protocol == "full-frame" and not evaluated.corrects_order:
        return ViewOrder(), []
    if pair.target.ndim == 2:
        order = consistent_order(LightField(pair.views, pair.target))
    else:
        order = order_for(evaluated.task, LightField(pair.views))
    if order.changes and evaluated.corrects_order:
        return order, [f"Views were put in order for the models, since {order.description}"]
    # A sharp target can show what a small or noisy input does not.
    shown = order if order.clear or pair.target.ndim == 2 else order_for(evaluated.task, LightField(pair.target))
    return order, [f"Models that use parallax score low, since {shown.description}"] * shown.changes

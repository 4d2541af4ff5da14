"""Reading scenes and scoring models on them, for `evaluate` and for a trainer's validation."""

import math
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..data.catalog import SceneFile, find_partners, find_scenes
from ..degradations.water import Water
from ..geometry.orientation import consistent_order, find_order
from ..geometry.view_order import ViewOrder
from ..io.options import ReadOptions
from ..lightfield import LightField
from ..registry.metadata import count_parameters, weights_of
from ..tasks import get_task
from ..utils.errors import USER_ERRORS
from ..utils.memory import memory_errors
from ..utils.paths import PathLike
from ..utils.progress import progress_bar
from ..utils.threads import read_ahead
from .metric_sets import Metric, disparity_error
from .protocol import BenchmarkOptions, EvaluatedModel, Pair, read_pair
from .report import Failure, Remark, Run, SceneScore
from .screening import screen


@dataclass(frozen=True)
class SceneSet:
    """The scenes to score, each with the file of its target if that is apart. `notes` name what was passed over."""

    scenes: list[SceneFile]
    references: dict[SceneFile, SceneFile | None] | None
    task: str
    scale: int
    options: ReadOptions
    seed: int
    water: Water | None = None
    notes: list[str] = field(default_factory=list)

    @classmethod
    def find(
        cls,
        data: PathLike,
        reference: PathLike | None,
        ready: list[EvaluatedModel],
        views: tuple[int, int] | None,
        seed: int,
        reading: dict[str, Any],
        splits: tuple[str, ...] = ("test",),
    ) -> "SceneSet":
        task, scale = ready[0].spec.task, ready[0].spec.scale or 1
        if reference is None:
            get_task(task).batch_maker(scale)  # Refused once, and not for each scene.
        if reference is not None and task == "disparity":
            raise ValueError("a true disparity is read from beside the views; leave reference= (--reference) out")
        views = views or next((each.spec.grid for each in ready if each.spec.grid), None)
        if task == "super_resolution":
            options: ReadOptions = BenchmarkOptions(views or (5, 5), **reading)
        else:
            options = ReadOptions(views, **reading)
        notes: list[str] = []
        find = partial(find_scenes, splits=splits, scale=scale, options=options, note=notes.append)
        scenes = find(data)
        references = None if reference is None else find_partners(scenes, find(reference), notes.append)
        return cls(scenes, references, task, scale, options, seed, notes=list(dict.fromkeys(notes)))

    def read(self, scene: SceneFile) -> Pair:
        partner = None if self.references is None else self.references[scene]
        if self.references is not None and partner is None:
            raise ValueError(f"the reference folder has no scene named {scene.name}")
        return read_pair(
            scene.path, partner.path if partner else None, self.task, self.scale, self.options, self.seed, self.water
        )


class Scored(NamedTuple):
    scene: SceneFile
    contender: EvaluatedModel
    views: Tensor
    answer: Tensor
    target: Tensor
    bits: int | None


def describe_run(
    contender: EvaluatedModel, views: tuple[int, int] | None, flops: int | None, definitions: str = ""
) -> Run:
    record, parameters = weights_of(contender.model), count_parameters(contender.model)
    return Run(
        model=contender.label,
        task=contender.spec.task,
        protocol=contender.protocol,
        scale=contender.spec.scale or 1,
        views=views,
        self_ensemble=contender.self_ensemble,
        device=str(contender.device),
        precision=contender.precision,
        parameters=parameters,
        flops=flops,
        trained_on=(record and record.training_data) or ("not stated" if parameters else ""),
        definitions=definitions,
    )


def score_scenes(
    scenes: SceneSet,
    ready: list[EvaluatedModel],
    runs: list[Run],
    progress: bool,
    metrics: Mapping[str, Metric] | None = None,
) -> Iterator[Scored]:
    """Add each scene's scores or failure to `runs`, and give each input, answer and target as it is scored."""
    metrics = metrics or get_task(scenes.task).metrics
    with progress_bar("scoring", len(scenes.scenes), unit="scene", disable=not progress) as bar:
        for scene, reading in read_ahead(scenes.read, scenes.scenes):
            for contender, run in zip(ready, runs, strict=True):
                try:
                    with memory_errors(f"{contender.device} ran out of memory; take fewer views with views= (--views)"):
                        pair = reading.result()
                        answer = _score(scene, pair, contender, run, metrics, progress)
                except USER_ERRORS as error:
                    run.failures.append(Failure(scene.dataset, scene.name, " ".join(str(error).split())))
                    continue
                yield Scored(scene, contender, pair.views, answer, pair.target, pair.bits)
                del answer  # Or the device would hold it while the next model runs.
            bar.update()


def _score(
    scene: SceneFile, pair: Pair, contender: EvaluatedModel, run: Run, metrics: Mapping[str, Metric], progress: bool
) -> Tensor:
    """Run the model, add its scores and remarks to `run`, and return its answer."""
    order, about_order = _order_of_views(pair, contender)
    start = time.perf_counter()
    answer = contender.answer(pair.views, progress, order)
    if contender.device.type != "cpu":
        torch.accelerator.synchronize(contender.device)
    seconds = time.perf_counter() - start
    if answer.ndim == 2 and answer.std() > 0 and torch.equal(answer.cpu(), pair.target):
        raise ValueError("its disparity is this model's own estimate, saved earlier; put the true map in its place")
    counted, is_flat, remarks = screen(pair.target, contender.protocol)
    whole = contender.comparable(answer, pair.target)
    chosen = whole if counted is None else tuple(views[counted][None] for views in whole)
    scores = {}
    for name, metric in metrics.items():
        try:
            with memory_errors(f"{contender.device} ran out of memory in {name.upper()}"):
                value = metric(*(whole if metric is disparity_error else chosen))
        except MemoryError:
            if name in get_task(run.task).metrics or len(metrics) == 1:
                raise
            remarks.append(f"{name.upper()} ran out of memory for {run.model}, and is left out")
            continue
        if value is not None:
            scores[name] = float(value)
    if any(map(math.isnan, scores.values())):
        raise ValueError(f"its scores are not numbers: {scores}")
    if is_flat:
        run.flat_scenes.append((scene.dataset, scene.name))
        remarks.append("Flat scenes are left out of any mean that has others")
    run.scenes.append(SceneScore(scene.dataset, scene.name, seconds, scores))
    run.remarks += [Remark(scene.dataset, scene.name, text) for text in (*about_order, *remarks)]
    return answer


def _order_of_views(pair: Pair, contender: EvaluatedModel) -> tuple[ViewOrder, list[str]]:
    """Find the order that the input shows, or that a true disparity is for, and remark on a wrong one."""
    if contender.protocol == "full-frame" and not contender.corrects_order:
        return ViewOrder(), []
    if pair.target.ndim == 2:
        order = consistent_order(LightField(pair.views, pair.target))
    else:
        order = find_order(LightField(pair.views))
    if order.changes and contender.corrects_order:
        return order, [f"Views were put in order for the models, since {order.description}"]
    # A sharp target can show what a small or noisy input does not.
    shown = order if order.clear or pair.target.ndim == 2 else find_order(LightField(pair.target))
    return order, [f"Models that use parallax score low, since {shown.description}"] * shown.changes

"""Reading scenes and scoring models on them, for `evaluate` and for a trainer's validation."""

import math
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..data.catalog import SceneFile, find_partners, find_scenes
from ..data.tasks import batch_maker, get_task
from ..data.water import Water
from ..errors import USER_ERRORS
from ..files import PathLike
from ..io.options import ReadOptions
from ..origin import count_parameters, weights_of
from ..progress import progress_bar
from ..threads import read_ahead
from .metric_sets import Metric
from .protocol import BenchmarkOptions, Contender, read_pair
from .report import Failure, Run, SceneScore


@dataclass(frozen=True)
class SceneSet:
    """The scenes to score, each with the file of its target if that is apart."""

    scenes: list[SceneFile]
    references: dict[SceneFile, SceneFile | None] | None
    task: str
    scale: int
    options: ReadOptions
    seed: int
    water: Water | None = None

    @classmethod
    def find(
        cls,
        data: PathLike,
        reference: PathLike | None,
        ready: list[Contender],
        views: tuple[int, int] | None,
        seed: int,
        reading: dict[str, Any],
        splits: tuple[str, ...] = ("test",),
    ) -> "SceneSet":
        task, scale = ready[0].spec.task, ready[0].spec.scale or 1
        if reference is None:
            batch_maker(task)  # Refused once, and not for each scene.
        if reference is not None and task == "disparity":
            raise ValueError("a true disparity is read from beside the views; leave reference= (--reference) out")
        views = views or next((each.spec.grid for each in ready if each.spec.grid), None)
        if task == "super_resolution":
            options: ReadOptions = BenchmarkOptions(views or (5, 5), **reading)
        else:
            options = ReadOptions(views, **reading)
        scenes = find_scenes(data, splits, scale=scale, options=options)
        partners = None if reference is None else find_scenes(reference, splits, scale=scale, options=options)
        return cls(scenes, None if partners is None else find_partners(scenes, partners), task, scale, options, seed)

    def read(self, scene: SceneFile) -> tuple[Tensor, Tensor]:
        partner = None if self.references is None else self.references[scene]
        if self.references is not None and partner is None:
            raise ValueError(f"the reference folder has no scene named {scene.name}")
        return read_pair(
            scene.path, partner.path if partner else None, self.task, self.scale, self.options, self.seed, self.water
        )


class Scored(NamedTuple):
    scene: SceneFile
    contender: Contender
    views: Tensor
    answer: Tensor
    target: Tensor


def describe_run(contender: Contender, views: tuple[int, int] | None, flops: int | None) -> Run:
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
    )


def score_scenes(
    scenes: SceneSet,
    ready: list[Contender],
    runs: list[Run],
    progress: bool,
    metrics: Mapping[str, Metric] | None = None,
) -> Iterator[Scored]:
    """Add each scene's scores or failure to `runs`, and give each input, answer and target as it is scored."""
    metrics = metrics or get_task(scenes.task).metrics
    with progress_bar("scoring", len(scenes.scenes), unit="scene", disable=not progress) as bar:
        for scene, pair in read_ahead(scenes.read, scenes.scenes):
            for contender, run in zip(ready, runs, strict=True):
                try:
                    views, target = pair.result()
                    start = time.perf_counter()
                    answer = contender.answer(views, progress)
                    if contender.device.type != "cpu":
                        torch.accelerator.synchronize(contender.device)
                    seconds = time.perf_counter() - start
                    compared = contender.comparable(answer, target)
                    values = {name: metric(*compared) for name, metric in metrics.items()}
                    scores = {name: float(value) for name, value in values.items() if value is not None}
                    if any(map(math.isnan, scores.values())):
                        raise ValueError(f"its scores are not numbers: {scores}")
                except USER_ERRORS as error:
                    run.failures.append(Failure(scene.dataset, scene.name, " ".join(str(error).split())))
                    continue
                run.scenes.append(SceneScore(scene.dataset, scene.name, seconds, scores))
                yield Scored(scene, contender, views, answer, target)
            bar.update()

"""From the models that a caller names to models that are ready to run."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

import torch
from torch import nn

from ..degradations import Degradation
from ..inference.tiled_runner import eval_mode
from ..inference.tiling import measure_scale
from ..registry.metadata import name_of, spec_of
from ..registry.models import backbone_for, create_model, is_weights_file, load_model, registered_name, task_of
from ..registry.precision import precision_for
from ..tasks import get_task
from ..utils.devices import choose_device, choose_precision
from ..utils.memory import memory_errors
from ..utils.paths import PathLike
from .protocol import EvaluatedModel, checked_protocol, scoring_task

Model = nn.Module | PathLike
Models = Model | Sequence[Model] | Mapping[str, Model]


@contextmanager
def evaluated_models(
    models: Models,
    *,
    scale: int | None = None,
    protocol: str | None = None,
    device: torch.device | str | None = None,
    precision: str | None = None,
    tile: int | None = None,
    self_ensemble: bool = False,
    seed: int = 0,
    backbone: PathLike | None = None,
    degradation: Degradation | None = None,
    views: tuple[int, int] | None = None,
    to_views: tuple[int, int] | None = None,
) -> Iterator[list[EvaluatedModel]]:
    """Make models of one task and scale ready to run, and leave each as it came. A name takes the others' scale."""
    given = list(models.values() if isinstance(models, Mapping) else _as_list(models))
    if not given:
        raise ValueError("expected at least one model")
    device = choose_device(device)
    given = [
        load_model(m, backbone=backbone_for(m, backbone)) if not isinstance(m, nn.Module) and is_weights_file(m) else m
        for m in given
    ]
    with ExitStack() as stack:

        def ready(model: Model, label: str) -> EvaluatedModel:
            if not isinstance(model, nn.Module):
                name = registered_name(model)
                wanted = scale or (None if degradation is None else degradation.scale)
                upsamples = wanted is not None and get_task(task_of(name)).upsamples
                arguments: dict[str, Any] = {"scale": wanted} if upsamples else {}
                model = create_model(name, pretrained=True, **arguments)
            spec = spec_of(model).with_to_views(to_views)
            label = label or name_of(model).removeprefix("basiclfsr:")
            with memory_errors(f"{device} has no room for {label}; score fewer models at once, or use device=cpu"):
                stack.enter_context(eval_mode(model, device))
                grid = spec.grid or views or spec.get_task().test_views or (5, 5)
                spec = replace(spec, scale=spec.scale or measure_scale(model, spec, grid, device))
            own_protocol = checked_protocol(protocol, scoring_task(spec, degradation))
            if own_protocol != "full-frame":  # Its figures stand beside published ones, to the last digit.
                chosen = choose_precision(precision, device, "fp32")
            else:
                chosen = precision_for(model, precision, device)
            return EvaluatedModel(
                label, model, spec, own_protocol, device, chosen, tile, self_ensemble, seed, degradation
            )

        labels = list(map(str, models)) if isinstance(models, Mapping) else [""] * len(given)
        made = {}
        for index in sorted(range(len(given)), key=lambda index: not isinstance(given[index], nn.Module)):
            made[index] = ready(given[index], labels[index])
            scale = scale or made[index].spec.scale
        yield _checked([made[index] for index in range(len(given))], scale)


def _checked(made: list[EvaluatedModel], scale: int | None) -> list[EvaluatedModel]:
    seen: Counter[str] = Counter()
    for index, evaluated in enumerate(made):
        label, spec = evaluated.label, evaluated.spec
        if spec.scale != scale or not _score_alike(evaluated, made[0]):
            raise ValueError(
                f"{label} is a {spec.task} model at x{spec.scale}; this table is for {made[0].spec.task} at x{scale}"
            )
        if evaluated.tile is not None and evaluated.protocol == "basiclfsr":
            raise ValueError("the basiclfsr protocol fixes the tiles; leave tile= (--tile) out, or use full-frame")
        seen[label.casefold()] += 1
        if seen[label.casefold()] > 1:
            made[index] = replace(evaluated, label=f"{label} ({seen[label.casefold()]})")
    return made


def _score_alike(first: EvaluatedModel, second: EvaluatedModel) -> bool:
    """Tell whether two models can share a table. Those of two tasks can if one degradation makes their inputs."""
    facts = [
        (task.metrics, task.scores_luma, type(task).test_pair, type(task).target, type(task).output_grid)
        for task in (first.task, second.task)
    ]
    return first.spec.task == second.spec.task or (first.degradation is not None and facts[0] == facts[1])


def _as_list(models: Model | Sequence[Model]) -> Sequence[Model]:
    return models if isinstance(models, Sequence) and not isinstance(models, str) else [models]

"""From the models that a caller names to models that are ready to run."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

import torch
from torch import nn

from ..inference.tiled_runner import eval_mode
from ..inference.tiling import measure_scale
from ..registry.metadata import name_of, spec_of
from ..registry.models import backbone_for, create_model, is_weights_file, load_model, registered_name, task_of
from ..registry.precision import precision_for
from ..utils.devices import choose_device, choose_precision
from ..utils.memory import memory_errors
from ..utils.paths import PathLike
from .protocol import EvaluatedModel, checked_protocol

Model = nn.Module | PathLike
Models = Model | Sequence[Model] | Mapping[str, Model]


@contextmanager
def contenders(
    models: Models,
    *,
    scale: int | None,
    protocol: str | None,
    device: torch.device | str | None,
    precision: str | None,
    tile: int | None,
    self_ensemble: bool,
    seed: int = 0,
    backbone: PathLike | None = None,
) -> Iterator[list[EvaluatedModel]]:
    """All of one task and scale. A name takes the scale of the other models, and each model is left as it came."""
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
                enlarges = scale is not None and task_of(name) == "super_resolution"
                arguments: dict[str, Any] = {"scale": scale} if enlarges else {}
                model = create_model(name, pretrained=True, **arguments)
            spec, label = spec_of(model), label or name_of(model).removeprefix("basiclfsr:")
            with memory_errors(f"{device} has no room for {label}; score fewer models at once, or use device=cpu"):
                stack.enter_context(eval_mode(model, device))
                spec = replace(spec, scale=spec.scale or measure_scale(model, spec, spec.grid or (5, 5), device))
            own_protocol = checked_protocol(protocol, spec.task)
            if own_protocol == "basiclfsr":  # Its figures stand beside published ones, to the last digit.
                chosen = choose_precision(precision, device, "fp32")
            else:
                chosen = precision_for(model, precision, device)
            return EvaluatedModel(label, model, spec, own_protocol, device, chosen, tile, self_ensemble, seed)

        labels = list(map(str, models)) if isinstance(models, Mapping) else [""] * len(given)
        made = {}
        for index in sorted(range(len(given)), key=lambda index: not isinstance(given[index], nn.Module)):
            made[index] = ready(given[index], labels[index])
            scale = scale or made[index].spec.scale
        yield _checked([made[index] for index in range(len(given))], scale)


def _checked(made: list[EvaluatedModel], scale: int | None) -> list[EvaluatedModel]:
    seen: Counter[str] = Counter()
    for index, contender in enumerate(made):
        label, spec = contender.label, contender.spec
        if (spec.task, spec.scale) != (made[0].spec.task, scale):
            raise ValueError(
                f"{label} is a {spec.task} model at x{spec.scale}; this table is for {made[0].spec.task} at x{scale}"
            )
        if contender.tile is not None and contender.protocol == "basiclfsr":
            raise ValueError("the basiclfsr protocol fixes the tiles; leave tile= (--tile) out, or use full-frame")
        seen[label.casefold()] += 1
        if seen[label.casefold()] > 1:
            made[index] = replace(contender, label=f"{label} ({seen[label.casefold()]})")
    return made


def _as_list(models: Model | Sequence[Model]) -> Sequence[Model]:
    return models if isinstance(models, Sequence) and not isinstance(models, str) else [models]

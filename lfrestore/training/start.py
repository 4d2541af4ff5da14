"""The weights that a run starts from, and what they add to its record."""

import re
from dataclasses import replace
from pathlib import Path

from torch import nn
from tqdm.auto import tqdm

from ..checkpoints import load_checkpoint, read_weights
from ..registry.metadata import name_of, spec_of, weights_of
from ..registry.models import create_model, former_defaults, registered_name
from ..utils.paths import as_path
from ..weights import WeightsRecord, shipped_files, shipped_weights
from .recipe import Recipe

_AFTER = ", after "


def build_model(recipe: Recipe, checkpoint: Path | None) -> nn.Module:
    """Build the recipe's model. A resumed run reads its `checkpoint`, since its first weights may be gone by now."""
    assert recipe.model is not None
    weights = checkpoint if checkpoint and (recipe.pretrained or recipe.weights) else recipe.weights
    name, arguments = registered_name(recipe.model), recipe.arguments
    if checkpoint and (former := former_defaults(name)) and (record := read_weights(checkpoint).record):
        # A run keeps the defaults that it began with.
        arguments = {key: record.arguments.get(key, value) for key, value in former.items()} | arguments
    return create_model(name, pretrained=recipe.pretrained, weights=weights, backbone=recipe.backbone, **arguments)


def load_start(model: nn.Module, recipe: Recipe) -> WeightsRecord:
    """Load the recipe's `start_from`, if it has one. Return the record of the weights that `model` then holds."""
    if recipe.start_from is not None:
        return _load_matching(model, _find_weights(model, recipe.start_from))
    record = weights_of(model) or WeightsRecord("", {})
    if recipe.weights is not None and not record.training_data:
        return replace(record, training_data=f"the weights {recipe.weights.name}")
    return record


def combine_training_data(latest: str, earlier: str) -> str:
    """Describe a run's data after the `earlier` weights' data. Counts of the same data add up.

    Example:
        >>> combine_training_data("5 crops", "10 rendered scenes, after 20 crops (by Kodak)")
        '10 rendered scenes, after 25 crops (by Kodak)'
    """
    stages: list[str] = []
    for stage in filter(None, [latest, *earlier.split(_AFTER)]):
        count, _, what = stage.partition(" ")
        for other in stages if count.isdecimal() else ():
            other_count, _, other_what = other.partition(" ")
            # The oldest stage may end with a credit.
            if other_count.isdecimal() and re.fullmatch(rf"{re.escape(other_what)}( \(.*\))?", what):
                stages.remove(other)
                stage = f"{int(count) + int(other_count)} {what}"
                break
        stages.append(stage)
    return _AFTER.join(stages)


def _find_weights(model: nn.Module, source: Path) -> Path:
    """Find a file, or shipped weights by their file's name or their model's. Of several, take the model's scale."""
    if (path := as_path(source)).is_file():
        return path
    by_model = shipped_weights(str(source))
    same_scale = [file for file, record in by_model.items() if record.arguments.get("scale") == spec_of(model).scale]
    if found := [file for file in shipped_files() if file.stem == str(source)] or same_scale or list(by_model):
        return found[-1]
    shipped = ", ".join(file.stem for file in shipped_files())
    raise FileNotFoundError(f"start_from={source} is no weights file, and none of the shipped weights: {shipped}")


def _load_matching(model: nn.Module, path: Path) -> WeightsRecord:
    """Load the tensors of a file, except those of another shape, as at another scale."""
    (state, record), own = read_weights(path), model.state_dict()
    if record is None:
        load_checkpoint(model, state, path)
        return WeightsRecord("", {}, training_data=f"the checkpoint {path.name}")
    if hasattr(model, "adapt_weights"):
        state = model.adapt_weights(state)  # type: ignore[operator]
    fitting = {key: tensor for key, tensor in state.items() if key in own and tensor.shape == own[key].shape}
    if not fitting or (state.keys() != own.keys() and record.model != name_of(model)):
        raise ValueError(f"start_from={path} holds another model's layers")
    if left := [key for key in own if key not in fitting]:
        tqdm.write(f"{len(left)} of {len(own)} tensors are not in {path.name}, or not in that shape, and start afresh")
    model.load_state_dict(fitting, strict=False)
    return replace(record, training_data=record.training_data or f"the weights {path.name}")

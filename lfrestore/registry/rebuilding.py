"""Comparing a model with the one that its stored name and arguments build."""

from collections.abc import Iterable

from torch import nn


def first_difference(model: nn.Module, rebuilt: nn.Module, arguments: Iterable[str]) -> str | None:
    """Describe the first layer, tensor shape or attribute named in `arguments` that differs, if any does."""
    ours, theirs = _outline(model, arguments), _outline(rebuilt, arguments)
    for key in ours | theirs:
        if ours.get(key) != theirs.get(key):
            return f"its {key} is {ours.get(key, 'missing')}, and would be {theirs.get(key, 'missing')}"
    return None


def _outline(model: nn.Module, arguments: Iterable[str]) -> dict[str, object]:
    settings = {key: value for key in arguments if isinstance(value := vars(model).get(key), int | float | str)}
    # A tuple among the arguments comes back from JSON as a list, and a layer may print it.
    brackets = str.maketrans("[]", "()")
    layers = {
        f"layer {name}" if name else "class": f"{type(layer).__name__}({layer.extra_repr().translate(brackets)})"
        for name, layer in model.named_modules(remove_duplicate=False)
    }
    return settings | layers | {f"tensor {key}": tuple(x.shape) for key, x in model.state_dict().items()}

"""Degradations as a recipe holds them: `[{Blur: {sigma: 1.5}}, {downsample: 4}]`."""

import inspect
from collections.abc import Iterator, Mapping
from typing import Any

from ..degradations import Compose, Degradation, as_degradation
from ..degradations.base import Function, steps_of
from ..utils.suggest import unknown_name
from .settings import is_shareable

Entries = list[dict[str, Any]]

_NOT_STORED = "not stored"
_EXAMPLE = "[{blur: 1.5}, {downsample: 4}, {noise: 15}]"


def is_written_out(value: object) -> bool:
    """Tell whether `value` is a degradation as a recipe file has it, and not an object."""
    entries = value if isinstance(value, list | tuple) else [value]
    return value is None or all(isinstance(entry, str | Mapping) for entry in entries)


def degradation_values(value: Any) -> str | Entries:
    """Turn degradations, or any way to write them, into a list of `{name: arguments}`. A name alone stays as it is."""
    if value is None or isinstance(value, str):
        return value or "task"
    entries: Entries = []
    for entry in value if isinstance(value, list | tuple) else [value]:
        if isinstance(entry, str):
            entries.append({entry: {}})
        elif isinstance(entry, Mapping):
            entries += [{name: arguments} for name, arguments in entry.items()]
        else:
            entries += map(_describe, steps_of(as_degradation(entry)))
    return entries


def build_degradation(entries: Entries) -> Degradation:
    """Make the degradations that `entries` name. A user's class counts once it has been defined; nothing is imported.

    Raises:
        ValueError: a name is unknown, or its arguments are wrong.
    """
    return Compose(*(_build(name, arguments) for entry in entries for name, arguments in entry.items()))


def _describe(step: Degradation) -> dict[str, Any]:
    if isinstance(step, Function):
        return {repr(step): _NOT_STORED}
    parameters = inspect.signature(type(step)).parameters.values()
    names = [each.name for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    values = {name: getattr(step, name, _NOT_STORED) for name in names}
    return {type(step).__name__: {key: value if is_shareable(value) else _NOT_STORED for key, value in values.items()}}


def _build(name: str, arguments: Any) -> Degradation:
    if _NOT_STORED in (arguments.values() if isinstance(arguments, Mapping) else [arguments]):
        raise ValueError(f"the degradation {name} has settings that were not stored; pass it again as degradation=")
    # The built-in classes come last, so that their names keep their meaning.
    found = sorted(_subclasses(Degradation), key=lambda kind: kind.__module__.startswith("lfrestore."))
    known = {kind.__name__.lower(): kind for kind in found if kind not in (Compose, Function)}
    if (kind := known.get(name.lower())) is None:
        raise unknown_name("degradation", name, known)
    try:
        if isinstance(arguments, Mapping):
            return kind(**{key: _as_argument(value) for key, value in arguments.items()})
        return kind() if arguments is None else kind(_as_argument(arguments))  # type: ignore[call-arg]
    except TypeError as error:
        raise ValueError(f"recipe key degradation: {error}; write it as in {_EXAMPLE}") from None


def _as_argument(value: Any) -> Any:
    return tuple(value) if isinstance(value, list) else value


def _subclasses(kind: type[Any]) -> Iterator[type[Degradation]]:
    for subclass in kind.__subclasses__():
        yield subclass
        yield from _subclasses(subclass)

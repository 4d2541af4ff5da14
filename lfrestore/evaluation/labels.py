"""Naming a table's rows: by their labels, or else by what tells their models apart."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from torch import nn

from ..registry.metadata import describe_any, name_of, weights_of
from ..registry.models import is_weights_file
from ..utils.latex import LaTeX, to_latex
from ..utils.paths import PathLike

_LISTED_IN_FULL = 2  # Where more settings vary, a name has only those that differ from the first row's.
_MOST_RECIPE_KEYS = 3


class Entry(NamedTuple):
    """A model to score, with the label that the user gave it and the file that its weights were read from."""

    model: nn.Module | PathLike
    label: str | None = None
    weights: PathLike | None = None


@dataclass(frozen=True)
class Identity:
    """Say which model a row is for. `name` is the user's label if `is_label`, or else the model's own name."""

    name: str
    is_label: bool = False
    is_latex: bool = False
    arguments: dict[str, Any] = field(default_factory=dict)
    recipe: dict[str, Any] = field(default_factory=dict)
    weights: str = ""

    def labelled(self, label: str) -> "Identity":
        """Return the same identity under a user's `label`."""
        return replace(self, name=str(label), is_label=True, is_latex=isinstance(label, LaTeX))


def as_entries(models: Any) -> list[Entry]:
    """List the models that `evaluate` was given: one, a list, or a dict by label."""
    if isinstance(models, Mapping):
        return [Entry(model, label if isinstance(label, str) else str(label)) for label, model in models.items()]
    listed = models if isinstance(models, Sequence) and not isinstance(models, str | Entry) else [models]
    return [model if isinstance(model, Entry) else Entry(model) for model in listed]


def identify(entry: Entry, model: nn.Module) -> Identity:
    """Record what is known of the `model` that was made from an `entry`."""
    try:
        arguments = describe_any(model)["arguments"]
    except ValueError:  # Arguments that no file could store.
        arguments = {}
    is_file = not isinstance(entry.model, nn.Module) and is_weights_file(entry.model)
    weights = entry.model if is_file else entry.weights or ""
    recipe = record.recipe if (record := weights_of(model)) else {}
    identity = Identity(
        name_of(model).removeprefix("basiclfsr:"),
        arguments=dict(_flattened(arguments)),
        recipe=dict(_flattened({key: value for key, value in recipe.items() if key not in ("model", "arguments")})),
        weights=str(weights),
    )
    return identity if entry.label is None else identity.labelled(entry.label)


def row_names(identities: Sequence[Identity], settings: Sequence[Mapping[str, Any]]) -> list[str]:
    """Give each row a name of its own. `settings` has how each was run, for models that are otherwise alike.

    Rows of one name are told apart by their arguments, then their settings, their recipes and their files, and are
    numbered if nothing else differs.
    """
    details: list[list[str]] = [[] for _ in identities]

    def name(row: int) -> str:
        return identities[row].name + (f" ({', '.join(details[row])})" if details[row] else "")

    def namesakes() -> list[list[int]]:
        groups = defaultdict(list)
        for row in range(len(identities)):
            groups[name(row).casefold()].append(row)  # Names become folders, which may ignore case.
        return [rows for rows in groups.values() if len(rows) > 1]

    tests: list[Callable[[list[int]], list[list[str]]]] = [
        lambda rows: _differences([identities[row].arguments for row in rows]),
        lambda rows: _differences([settings[row] for row in rows]),
        lambda rows: _differences([identities[row].recipe for row in rows], _MOST_RECIPE_KEYS),
        lambda rows: _file_names([identities[row].weights for row in rows]),
    ]
    for test in tests:
        for rows in namesakes():
            for row, found in zip(rows, test(rows), strict=True):
                details[row] += found
    while groups := namesakes():
        for number, row in enumerate(groups[0][1:], 2):
            details[row].append(str(number))
    for row, identity in enumerate(identities):
        if identity.is_latex:  # The details come from files, so they stay text.
            details[row] = list(map(to_latex, details[row]))
    return [LaTeX(name(row)) if identity.is_latex else name(row) for row, identity in enumerate(identities)]


def as_text(value: Any) -> str:
    """Format an argument's value for a table."""
    return f"{value:g}" if isinstance(value, float) else str(value)


def _flattened(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", list(value) if isinstance(value, tuple) else value  # As JSON gives it back.


def _differences(rows: list[Mapping[str, Any]], most: int | None = None) -> list[list[str]]:
    """List each row's `key=value` for the keys whose values vary, unless over `most` keys do."""
    keys = dict.fromkeys(key for row in rows for key in row)
    varying = [key for key in keys if len({repr(row[key]) for row in rows if key in row}) > 1]
    if most is not None and len(varying) > most:
        varying = []
    usual = rows[0] if len(varying) > _LISTED_IN_FULL else {}
    return [
        [f"{key}={as_text(row[key])}" for key in varying if key in row and (key not in usual or row[key] != usual[key])]
        for row in rows
    ]


def _file_names(paths: list[str]) -> list[list[str]]:
    """Give the parts of each path that differ from the others', such as the run's folder."""
    if len(set(paths)) == 1:
        return [[] for _ in paths]
    parts = [Path(os.path.splitext(path)[0]).parts for path in paths]  # noqa: PTH122 (A path may be empty.)
    if len(known := set(filter(None, parts))) == 1:
        return [list(own[-1:]) for own in parts]
    start = len(os.path.commonprefix(list(known)))  # noqa: RUF071 (Part by part, since these are tuples.)
    end = len(os.path.commonprefix([own[start:][::-1] for own in known]))  # noqa: RUF071
    return [[Path(*own[start : len(own) - end] or own[-1:]).as_posix()] if own else [] for own in parts]

"""The arguments of `train` that a recipe file could not hold: data in memory, and degradation objects."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from torch.utils.data import Dataset

from ..data.items import as_items, is_pair, is_path, read_item
from ..data.samples import BatchDataset
from ..degradations import Degradation, as_degradation
from ..registry.spec import ModelSpec
from .degradation_values import build_degradation, degradation_values, is_written_out
from .distributed import DistributedContext
from .loader import BatchLoader
from .recipe import Recipe, Source, checked_recipe, recipe_values
from .sample_loader import SampleLoader

Loader = BatchLoader | SampleLoader

_DATA_KEYS = ("data", "reference", "validation", "validation_reference")


@dataclass(frozen=True)
class Inputs:
    """Hold the caller's objects, each None where the recipe says it all."""

    data: Any = None
    reference: Any = None
    validation: Any = None
    validation_reference: Any = None
    degradation: Degradation | None = None

    @classmethod
    def split(cls, settings: dict[str, Any]) -> tuple[Self, dict[str, Any]]:
        """Take the objects out of `settings`, and put a description of each in its place."""
        objects = {key: settings[key] for key in _DATA_KEYS if not _is_recipe_value(key, settings)}
        described: dict[str, Any] = {key: _describe(value) for key, value in objects.items()}
        if not is_written_out(degradation := settings.get("degradation")):
            objects["degradation"] = as_degradation(degradation)  # type: ignore[arg-type]
            described["degradation"] = degradation_values(objects["degradation"])
        return cls(**objects), settings | described

    def chosen(self, key: str, recipe: Recipe) -> Any:
        """Return the caller's object for a recipe key, or else the recipe's value."""
        return getattr(recipe, key) if getattr(self, key) is None else getattr(self, key)

    def with_degradation(self, recipe: Recipe, inherited: Any) -> tuple[Self, Recipe]:
        """Build the recipe's degradation, or the `inherited` one where it asks for that, and write it out in full."""
        if recipe.degradation == "inherited":
            ready = self._has_samples() or recipe.reference is not None
            recipe = checked_recipe(recipe_values(recipe) | {"degradation": None if ready else inherited})
        if self.degradation is not None or isinstance(recipe.degradation, str):
            return self, recipe
        built = build_degradation(recipe.degradation)
        return replace(self, degradation=built), checked_recipe(recipe_values(recipe) | {"degradation": built})

    def open_loader(self, recipe: Recipe, spec: ModelSpec, processes: DistributedContext, scratch: Path) -> Loader:
        """Read the training data, and return what makes its batches."""
        if self._has_samples() and (recipe.degradation != "task" or recipe.reference is not None):
            raise ValueError(
                f"this {type(self.data).__name__} makes its own inputs; leave degradation= and reference= out"
            )
        if self._has_samples() and isinstance(self.data, Dataset) and not isinstance(self.data, BatchDataset):
            return SampleLoader(self.data, recipe, spec, processes)
        reference = self.chosen("reference", recipe)
        data = recipe.data if self.data is None and self.reference is not None else self.data
        return BatchLoader(recipe, spec, processes, scratch, self.degradation, data, reference)

    def _has_samples(self) -> bool:
        """Tell whether the data comes with its inputs made."""
        return self.data is not None and holds_pairs(self.data)


def holds_pairs(data: Any) -> bool:
    """Tell whether the items of `data` are inputs with their targets."""
    if isinstance(data, BatchDataset):
        return True
    items, keys = as_items(data)
    return is_pair(items[keys[0]])


def _is_recipe_value(key: str, settings: dict[str, Any]) -> bool:
    value = settings.get(key)
    if key == "data" and isinstance(value, list | tuple) and settings.get("reference") is None:
        return all(is_path(entry) or isinstance(entry, Mapping | Source) for entry in value)
    return value is None or is_path(value)


def _describe(data: Any) -> str:
    """Describe data well enough that a run is not resumed on other data."""
    items, keys = as_items(data)
    if isinstance(data, BatchDataset):
        spec = data.spec
        facts = data.description, data.views, spec.task.name, spec.patch, spec.degradation, spec.reverse_views
        return f"a {type(data).__name__} (checksum {zlib.crc32(repr(facts).encode()):08x})"
    if isinstance(data, Dataset):  # Its items may be random, or slow to fetch.
        return f"a {type(data).__name__} of {len(keys)} items"
    checksum = 0
    for item in (items[key] for key in keys):
        if is_path(item):
            checksum = zlib.crc32(bytes(Path(item).resolve()), checksum)
            continue
        for light_field in filter(None, read_item(item)):
            checksum = zlib.crc32(light_field.data.contiguous().numpy(force=True).data, checksum)
    return f"{len(keys)} items given in Python (checksum {checksum:08x})"

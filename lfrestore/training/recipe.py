"""What a training run does: a typed record, read from YAML."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pydantic
import yaml

from ..data import SceneSettings
from ..files import PathLike, as_path
from ..suggest import unknown_name

SHIPPED_RECIPES = Path(__file__).with_name("recipes")


@dataclass(frozen=True)
class Recipe:
    """Each field is a key of a recipe file; docs/training.md explains them."""

    model: str | None = None
    arguments: dict[str, Any] = field(default_factory=dict)
    start_from: Path | None = None
    steps: pydantic.PositiveInt | None = None
    minutes: pydantic.PositiveFloat | None = None
    batch: pydantic.PositiveInt = 8
    patch: pydantic.PositiveInt = 32
    grids: dict[str, pydantic.PositiveFloat] = field(default_factory=lambda: {"5x5": 1.0})
    scenes: SceneSettings = field(default_factory=SceneSettings)
    photos: Path | None = None
    textures: pydantic.PositiveInt = 40
    optimizer: str = "muon"
    learning_rate: pydantic.PositiveFloat = 1e-3
    weight_decay: pydantic.NonNegativeFloat = 0.05
    seed: pydantic.NonNegativeInt = 0


_ADAPTER = pydantic.TypeAdapter(Recipe)


def checked_recipe(values: dict[str, Any]) -> Recipe:
    _check_keys(values, Recipe)
    if isinstance(values.get("scenes"), dict):
        _check_keys(values["scenes"], SceneSettings)
    try:
        recipe = _ADAPTER.validate_python(values)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"]))
        raise ValueError(f"recipe key {key}: {first['msg']}, got {first['input']!r}") from None
    if not recipe.grids:
        raise ValueError("recipe key grids: expected at least one, as in {5x5: 1}")
    if recipe.steps is None and recipe.minutes is None:
        raise ValueError("a recipe needs a budget: steps=N or minutes=M")
    return recipe


def recipe_values(recipe: Recipe) -> dict[str, Any]:
    """The recipe as JSON values."""
    return _ADAPTER.dump_python(recipe, mode="json")


def load_recipe(source: PathLike, overrides: Sequence[str] = ()) -> Recipe:
    """Read a YAML file, or a shipped recipe by name, and apply overrides such as "scenes.layers=3"."""
    path = as_path(source)
    if not path.is_file():
        shipped = {file.stem: file for file in SHIPPED_RECIPES.glob("*.yaml")}
        if str(source) not in shipped:
            raise unknown_name("recipe or file", str(source), shipped)
        path = shipped[str(source)]
    values = _parsed(path.read_bytes(), str(path))
    if not isinstance(values, dict):
        raise ValueError(f"{path} must hold `key: value` lines, got {type(values).__name__}")
    for override in overrides:
        dotted, equals, text = override.partition("=")
        *parents, key = dotted.split(".")
        section = values
        for parent in parents:
            section = section.setdefault(parent, {}) if isinstance(section, dict) else None
        if not equals or not isinstance(section, dict):
            raise ValueError(f"an override is key=value or section.key=value, got {override!r}")
        section[key] = _parsed(text, override)
    return checked_recipe(values)


def _parsed(text: str | bytes, source: str) -> Any:
    try:
        return yaml.safe_load(text)
    except yaml.YAMLError as error:
        raise ValueError(f"{source} is not valid YAML: {' '.join(str(error).split())}") from None


def _check_keys(values: dict[str, Any], record: Any) -> None:
    for key in values.keys() - record.__dataclass_fields__.keys():
        raise unknown_name("recipe key", key, record.__dataclass_fields__)

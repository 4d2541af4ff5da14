"""What a training run does: a typed record, read from YAML."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

import pydantic
import yaml
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from ..data import SceneSettings
from ..data.synthetic.textures import SIDE
from ..io.options import ReadOptions
from ..utils.axes import parse_grid
from ..utils.paths import PathLike, as_path
from ..utils.suggest import unknown_name
from .degradation_values import degradation_values

SHIPPED_RECIPES = Path(__file__).with_name("recipes")
RENDERED = Path("rendered")
# These two mean other optimisers than they do in timm, from which every other name comes.
OWN_OPTIMIZERS = {"muon": "nmuon", "adam": "adamw"}

_DEFAULT_STEPS = 10_000
_NAME_OR_PATH_KEYS = ("model", "backbone")
_PATH_KEYS = (
    "model",
    "backbone",
    "start_from",
    "weights",
    "photos",
    "data",
    "reference",
    "validation",
    "validation_reference",
)


@dataclass(frozen=True)
class Source:
    """Name one entry of a mix of data.

    Attributes:
        path: a folder of light fields, or "rendered".
        reference: a folder of targets with the same names.
        share: how often a step takes this entry, relative to the others.
    """

    path: Path
    reference: Path | None = None
    share: PositiveFloat = 1.0


@dataclass(frozen=True)
class Recipe:
    """Hold every setting of a training run. Each field is a key of a recipe file, as the manual's Training page lists.

    Example:
        >>> Recipe(model="oht_t", steps=2000, schedule="cosine").batch
        8
    """

    __pydantic_config__ = pydantic.ConfigDict(allow_inf_nan=False)

    model: str | None = None
    arguments: dict[str, Any] = field(default_factory=dict)
    start_from: Path | None = None
    steps: PositiveInt | None = None
    minutes: PositiveFloat | None = None
    batch: PositiveInt = 8
    patch: PositiveInt = 32
    grids: dict[str, PositiveFloat] = field(default_factory=lambda: {"5x5": 1.0})
    scenes: SceneSettings = field(default_factory=SceneSettings)
    photos: Path | None = None
    textures: PositiveInt = 40
    texture_side: PositiveInt = SIDE
    optimizer: str = "muon"
    learning_rate: PositiveFloat = 1e-3
    weight_decay: NonNegativeFloat = 0.05
    seed: NonNegativeInt = 0
    epochs: PositiveFloat | None = None
    data: Path | list[Source] = RENDERED
    reference: Path | None = None
    reading: ReadOptions = field(default_factory=ReadOptions)
    reverse_views: bool = True
    accumulate: PositiveInt = 1
    schedule: Literal["linear", "cosine", "step", "constant"] = "linear"
    step_epochs: PositiveFloat = 15
    step_factor: PositiveFloat = 0.5
    warm_up: NonNegativeInt = 100
    clip: PositiveFloat | None = 1.0
    ema: Annotated[float, pydantic.Field(gt=0, lt=1)] | None = None
    compile: bool = False
    validation: Path | None = None
    validation_reference: Path | None = None
    validate_every: PositiveInt | None = None
    checkpoint_seconds: NonNegativeFloat = 60
    licence: str = ""
    backbone: str | None = None
    pool: NonNegativeInt = 0
    reuse: PositiveFloat = 8
    missing_views: Annotated[float, pydantic.Field(ge=0, le=1)] = 0
    degradation: Literal["task", "camera", "inherited"] | list[dict[str, Any]] = "task"
    loss: Literal["l1", "rmse"] | None = None
    pretrained: bool = False
    weights: Path | None = None
    workers: NonNegativeInt = 0
    to_views: tuple[PositiveInt, PositiveInt] | None = None

    def __post_init__(self) -> None:
        for key in _NAME_OR_PATH_KEYS:
            object.__setattr__(self, key, _as_text(getattr(self, key)))
        object.__setattr__(self, "degradation", degradation_values(self.degradation))

    @property
    def sources(self) -> list[Source]:
        """List the entries of `data`, which may be one."""
        return self.data if isinstance(self.data, list) else [Source(self.data, self.reference)]


_ADAPTER = pydantic.TypeAdapter(Recipe)


def checked_recipe(values: dict[str, Any]) -> Recipe:
    """Make a recipe from its keys and values, or raise a `ValueError` that names the wrong key."""
    _check_keys(values, Recipe)
    if "degradation" in values:
        values = values | {"degradation": degradation_values(values["degradation"])}
    values = values | {key: _as_text(values[key]) for key in _NAME_OR_PATH_KEYS if key in values}
    _check_keys(values.get("scenes"), SceneSettings)
    _check_keys(values.get("reading"), ReadOptions)
    if isinstance(data := values.get("data"), str | Path) and data != "rendered" and Path(data) == RENDERED:
        values = values | {"data": Path(data).absolute()}  # A folder of that name, as in ./rendered.
    if isinstance(values.get("data"), list | tuple):
        entries = [entry if isinstance(entry, dict | Source) else {"path": entry} for entry in values["data"]]
        for entry in entries:
            _check_keys(entry, Source)
        values = values | {"data": entries}
    if isinstance(reading := values.get("reading"), dict) and isinstance(reading.get("grid"), str):
        values = values | {"reading": reading | {"grid": parse_grid(reading["grid"])}}
    if isinstance(values.get("to_views"), str):
        values = values | {"to_views": parse_grid(values["to_views"])}
    try:
        recipe = _ADAPTER.validate_python(values)
    except pydantic.ValidationError as error:
        deepest = max(error.errors(), key=lambda found: len(found["loc"]))
        key = ".".join(str(part) for part in deepest["loc"] if "[" not in str(part))
        raise ValueError(f"recipe key {key}: {deepest['msg']}, got {deepest['input']!r}") from None
    if not recipe.grids or not recipe.data:
        raise ValueError("recipe keys grids and data: expected at least one entry, as in {5x5: 1}")
    if recipe.reference is not None and (isinstance(recipe.data, list) or recipe.data == RENDERED):
        raise ValueError("recipe key reference: it goes with one folder as data; in a mix, each entry has its own")
    for key, instead in (("backbone", "backbone"), ("pretrained", "pretrained"), ("weights", "start_from= or weights")):
        if key in recipe.arguments:
            raise ValueError(f"recipe key arguments.{key}: it is no argument of a model; use {instead}= in its place")
    if recipe.reading.views is not None:
        raise ValueError("recipe key reading.views: choose the views with grids, as in {5x5: 1}")
    if recipe.optimizer not in OWN_OPTIMIZERS:
        _check_optimizer(recipe.optimizer)
    return recipe


def with_budget(recipe: Recipe) -> Recipe:
    """Give a recipe that has no budget the default number of steps."""
    has_one = recipe.steps or recipe.minutes or recipe.epochs
    return recipe if has_one else checked_recipe(recipe_values(recipe) | {"steps": _DEFAULT_STEPS})


def recipe_values(recipe: Recipe) -> dict[str, Any]:
    """Return the recipe as JSON values."""
    return _ADAPTER.dump_python(recipe, mode="json")


def shareable_values(recipe: Recipe) -> dict[str, Any]:
    """Return the same with each path cut to its last part, since weights files are passed around."""

    def cut(values: dict[str, Any]) -> dict[str, Any]:
        paths = {key: value for key, value in values.items() if key in (*_PATH_KEYS, "path") and value}
        return values | {key: Path(v).name if isinstance(v, str) else list(map(cut, v)) for key, v in paths.items()}

    return cut(recipe_values(recipe))


def load_recipe(source: PathLike, overrides: Sequence[str] = ()) -> Recipe:
    """Read a recipe.

    Args:
        source: a YAML file, or a shipped recipe's name.
        overrides: changes, each written as "key=value" or "section.key=value".

    Raises:
        ValueError: there is no such recipe, or a key or value is wrong.

    Example:
        >>> load_recipe("oht_t_x4", ["scenes.layers=3"]).scenes.layers
        3
    """
    path = as_path(source)
    if not path.is_file():
        shipped = {file.stem: file for file in SHIPPED_RECIPES.glob("*.yaml")}
        if str(source) not in shipped:
            raise unknown_name("recipe or file", str(source), shipped)
        path = shipped[str(source)]
    values = _parsed(path.read_bytes(), str(path))
    if not isinstance(values, dict):
        raise ValueError(f"{path} must hold `key: value` lines, got {'none' if values is None else repr(values)[:80]}")
    for override in overrides:
        dotted, equals, text = override.partition("=")
        *parents, key = dotted.split(".")
        section = values
        for parent in parents:
            section = section.setdefault(parent, {}) if isinstance(section, dict) else None
        if not equals or not isinstance(section, dict):
            raise ValueError(f"an override is key=value or section.key=value, got {override!r}")
        # A folder may be called 2024, or "take #2".
        is_path = dotted in _PATH_KEYS and not re.fullmatch(r"null|~|\[.*\]|", text)
        section[key] = text if is_path else _parsed(text, override)
    return checked_recipe(values)


def _check_optimizer(name: str) -> None:
    from timm.optim import get_optimizer_info, list_optimizers  # Takes seconds to import.

    if name not in (names := list_optimizers()):
        raise unknown_name("optimizer", name, map(str, names))
    if get_optimizer_info(name).second_order:
        raise ValueError(f"the optimizer {name} needs second derivatives, which train does not compute; choose another")


def _as_text(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


class _Loader(yaml.SafeLoader):
    """Follow YAML 1.2 where PyYAML does not: 1e-4 is a number, and a key may not repeat."""

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node, seen = super().compose_mapping_node(anchor), set()
        for key, _ in node.value:
            if (name := str(key.value)) in seen:
                raise yaml.YAMLError(f"line {key.start_mark.line + 1} repeats the key {name}; keep one")
            seen.add(name)
        return node


_Loader.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"^-?\d+[eE]-\d+$"), "-0123456789")


def _parsed(text: str | bytes, source: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.YAMLError as error:
        # Text from a web page may have these, and they look like spaces in the message too.
        advice = "; replace its no-break spaces with plain ones" if "\xa0".encode() in os.fsencode(text) else ""
        raise ValueError(f"{source} is not valid YAML: {' '.join(str(error).split())}{advice}") from None


def _check_keys(values: Any, record: Any) -> None:
    for key in values.keys() - record.__dataclass_fields__.keys() if isinstance(values, dict) else ():
        raise unknown_name("recipe key", key, record.__dataclass_fields__)

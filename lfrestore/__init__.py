"""Restore 4-D light fields with PyTorch."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from . import data, degradations, evaluation, io, losses, metrics, models, ops, tasks, training, viz
    from .degradations import Degradation, degrade
    from .evaluation import evaluate
    from .geometry.refocusing import focal_stack, refocus
    from .inference import OrientationWarning, estimate_disparity, restore, survey
    from .inference.exporting import export
    from .io import load, save
    from .lightfield import LightField
    from .registry.listing import list_models
    from .registry.models import create_model, load_model, register_model, save_model
    from .registry.spec import ModelSpec
    from .tasks import Task, register_task
    from .training import train

__version__ = "0.1.0"

__all__ = [
    "Degradation",
    "LightField",
    "ModelSpec",
    "OrientationWarning",
    "Task",
    "create_model",
    "data",
    "degradations",
    "degrade",
    "estimate_disparity",
    "evaluate",
    "evaluation",
    "export",
    "focal_stack",
    "io",
    "list_models",
    "load",
    "load_model",
    "losses",
    "metrics",
    "models",
    "ops",
    "refocus",
    "register_model",
    "register_task",
    "restore",
    "save",
    "save_model",
    "survey",
    "tasks",
    "train",
    "training",
    "viz",
]

# Names resolve on first use, so that `import lfrestore` and `lfrestore --help` load no heavy library.
_HOMES = {
    "Degradation": "degradations",
    "LightField": "lightfield",
    "ModelSpec": "registry.spec",
    "OrientationWarning": "inference",
    "Task": "tasks",
    "create_model": "registry.models",
    "degrade": "degradations",
    "estimate_disparity": "inference",
    "evaluate": "evaluation",
    "export": "inference.exporting",
    "focal_stack": "geometry.refocusing",
    "list_models": "registry.listing",
    "load": "io",
    "load_model": "registry.models",
    "refocus": "geometry.refocusing",
    "register_model": "registry.models",
    "register_task": "tasks",
    "restore": "inference",
    "save": "io",
    "save_model": "registry.models",
    "survey": "inference",
    "train": "training",
}


def _resolve(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    if name in __all__:
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


if not TYPE_CHECKING:  # Or editors would take any misspelt name for a lazy one.
    __getattr__ = _resolve


def __dir__() -> list[str]:
    return [*__all__, "__version__"]

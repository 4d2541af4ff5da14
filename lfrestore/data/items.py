"""The forms in which callers hand over light fields: paths, tensors, collections of them, and datasets."""

import os
from collections.abc import Mapping
from typing import Any, TypeGuard

import numpy as np
from torch import Tensor
from torch.utils.data import IterableDataset

from ..lightfield import LightField, as_light_field
from ..utils.paths import PathLike


def is_path(value: object) -> TypeGuard[PathLike]:
    """Tell whether `value` names a file or a folder."""
    return isinstance(value, str | os.PathLike)


def as_items(data: Any) -> tuple[Any, list[Any]]:
    """Return something to index and its keys, given one item, a batch, a list, a dict or a map-style dataset.

    Raises:
        ValueError: `data` is empty, or cannot be indexed.
    """
    if is_path(data) or isinstance(data, LightField) or (isinstance(data, Tensor | np.ndarray) and data.ndim != 6):
        data = [data]
    if isinstance(data, IterableDataset) or not (hasattr(data, "__getitem__") and hasattr(data, "__len__")):
        raise ValueError(
            f"expected a folder, light fields, or a Dataset that has __getitem__ and __len__; got {type(data).__name__}"
        )
    if not len(data):
        raise ValueError(f"expected at least one light field, got an empty {type(data).__name__}")
    return data, list(data) if isinstance(data, Mapping) else list(range(len(data)))


def is_pair(item: object) -> bool:
    """Tell whether an item is an input with its target, and not one clean light field."""
    return isinstance(item, tuple | list) and len(item) > 1


def read_item(item: Any) -> tuple[LightField, LightField | None]:
    """Return a light field and None, or the input and target of a pair. A disparity map goes into its light field.

    Raises:
        ValueError: the item is neither a light field nor a pair.
    """
    if not is_pair(item):
        return as_light_field(item[0] if isinstance(item, tuple | list) and item else item), None
    views, target = as_light_field(item[0]), item[1]
    if isinstance(target, Tensor | np.ndarray) and target.ndim == 2:
        return LightField(views.data, target), None  # type: ignore[arg-type]
    return views, as_light_field(target)

"""Fitting views into a page's size limit. All of them are encoded alike, so that they can be compared."""

import base64
import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
from torch import Tensor

from ..lightfield import LightField
from ..utils.progress import progress_bar
from ..utils.threads import for_each
from .images import as_pixels, shrunk

_JPEG = [cv2.IMWRITE_JPEG_QUALITY, 90, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444]
_SMALLEST_SIDE = 16
_SPARE = 1.1  # The size without loss is estimated from a few views.
_SAMPLED_VIEWS = 5
_LARGEST_PAGE = 400  # Megabytes, which a browser still holds in one string.


class Encoded(NamedTuple):
    """Holds each light field's views as data URLs, and a sentence on what they lost, which is empty for nothing."""

    views: list[list[str]]
    loss: str


def encode_alike(light_fields: Sequence[LightField], megabytes: float) -> Encoded:
    """Encode all views as PNG if that fits in `megabytes`, else all as JPEG, and else all shrunk by one factor."""
    every = [[view for row in each.data for view in row] for each in light_fields]
    # A prime step reaches all rows and columns, from the centre view on.
    sample = [[v[(len(v) // 2 + 31 * n) % len(v)] for n in range(min(len(v), _SAMPLED_VIEWS))] for v in every]
    longest = max(max(each.size) for each in light_fields)
    suffix, factor, lossless = ".png", 1.0, 0.0
    with progress_bar("drawing", 1, unit="scene"):
        # A sample stands for all while the size is sought, and all then have the last word.
        for chosen in (sample, every):
            while True:
                urls = [_data_urls(views, suffix, factor) for views in chosen]
                size = sum(sum(map(len, u)) * len(views) / len(u) for u, views in zip(urls, every, strict=True)) / 1e6
                if suffix == ".png":
                    lossless = sum(max(map(len, u)) * len(views) for u, views in zip(urls, every, strict=True)) / 1e6
                doubtful = chosen is sample and suffix == ".png" and size <= _SPARE * megabytes
                if size <= megabytes or doubtful or (suffix == ".jpg" and factor * longest <= _SMALLEST_SIDE):
                    break
                suffix, factor = ".jpg", factor if suffix == ".png" else factor * 0.95 * math.sqrt(megabytes / size)
    if suffix == ".png":
        return Encoded(urls, "")
    how = "stored as JPEG" if factor == 1 else f"shrunk to {factor:.0%} and stored as JPEG"
    needed = math.ceil(_SPARE * lossless)
    larger = f"pass megabytes={needed} (--megabytes {needed}), or " if needed <= _LARGEST_PAGE else ""
    advice = f"To lose none, {larger}show fewer views (--views) or a crop."
    return Encoded(urls, f"All views are {how} to fit {megabytes:g} MB, so fine detail is not exact. {advice}")


def compressed(view: Tensor, suffix: str) -> bytes:
    """Encode a (C, H, W) image in 8 bits, as ".png" or ".jpg"."""
    pixels = cv2.cvtColor(as_pixels(view), cv2.COLOR_RGB2BGR if len(view) == 3 else cv2.COLOR_RGB2GRAY)
    return cv2.imencode(suffix, pixels, _JPEG if suffix == ".jpg" else [])[1].tobytes()


def data_url(content: bytes, suffix: str) -> str:
    """Return the URL that holds an encoded image."""
    return f"data:image/{'jpeg' if suffix == '.jpg' else 'png'};base64,{base64.b64encode(content).decode()}"


def _data_urls(views: Sequence[Tensor], suffix: str, factor: float) -> list[str]:
    urls = [""] * len(views)

    def encode(index: int) -> None:
        urls[index] = data_url(compressed(shrunk(views[index], factor), suffix), suffix)

    for_each(encode, range(len(views)))
    return urls

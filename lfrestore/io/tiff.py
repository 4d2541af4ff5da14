"""TIFF files: one image, or a stack of pages."""

import io
import logging
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ..utils.memory import check_free_memory
from .options import reporting_damage

if TYPE_CHECKING:
    from tifffile import TiffFile, TiffPageSeries

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")

_KINDS = ("MINISBLACK", "MINISWHITE", "RGB", "PALETTE", "SEPARATED")
_JPEG = (6, 7)  # Compressions that are decoded from YCbCr to RGB.
# tifffile logs these, and goes on with fewer pages or with zeros.
_LOSS = re.compile(r"corrupted|invalid (page|circular|offset)|missing (data offset|\d+ )|incorrect Strip|segments")


@dataclass(frozen=True)
class Tiff:
    """The pixels of a TIFF file.

    Attributes:
        images: (..., C, H, W), RGB or grey and upright. A stack of pages has one leading axis or more.
        stored: the array as its writer shaped it, for a caller who names the axes.
        white: the value of white, if the samples are narrower than their type.
    """

    images: np.ndarray
    stored: np.ndarray
    white: int | None


def read_tiff(path: Path) -> Tiff:
    """Read all the pages of a file, but for thumbnails."""
    with _opened(path) as file:
        parts = _full_size_series(file)
        page, axes = parts[0].keyframe, _axes(parts[0])
        if len({(part.keyframe.shape, part.dtype) for part in parts}) > 1:
            raise ValueError("its pages differ in size or type")
        check_free_memory(sum(part.nbytes for part in parts), str(path), "save it in parts")
        stored = parts[0].asarray()
        if len(parts) > 1:  # Pages that were appended one by one.
            axes = "I" + axes[-page.ndim :]
            stored = np.concatenate([part.asarray().reshape(-1, *page.shape) for part in parts])
        orientation, palette = page.tags.valueof("Orientation", 1), page.colormap
    kind = getattr(page.photometric, "name", "unknown")
    kind = "RGB" if kind == "YCBCR" and page.compression in _JPEG else kind
    if kind not in _KINDS or "Y" not in axes or "X" not in axes:
        raise ValueError(f"{path} holds {kind} colours; save it as RGB or grey")
    stored = stored.astype(np.uint8) if stored.dtype == bool else stored
    white = 2**page.bitspersample - 1 if stored.dtype.kind == "u" and isinstance(page.bitspersample, int) else None
    if kind == "MINISWHITE":
        stored = (white or 1) - stored
    images = _channels_first(stored, axes)
    if kind == "PALETTE" and palette is not None:
        colours = (palette >> 8 if palette.max() > 255 else palette).astype(np.uint8)
        colours = colours[:1] if (colours == colours[0]).all() else colours
        images, white = np.moveaxis(colours[:, images[..., 0, :, :]], 0, -3), None
    elif kind == "SEPARATED" and images.shape[-3] >= 4:  # CMYK.
        paper = 1 - images / np.float32(white or 1)
        colours = paper[..., :3, :, :] * paper[..., 3:4, :, :]
        images = np.rint(colours * white).astype(stored.dtype) if white else colours
    images = _upright(images[..., : 3 if images.shape[-3] >= 3 else 1, :, :], orientation)
    return Tiff(images, stored, None if page.bitspersample == 8 * stored.itemsize else white)


def is_stack(path: Path) -> bool:
    """Say from its headers whether a TIFF file holds several images."""
    with _opened(path) as file:
        parts = _full_size_series(file)
        return len(parts) > 1 or bool(set(_axes(parts[0])) - set("YXSC"))


def encode_tiff(pixels: np.ndarray, comment: str | None) -> memoryview:
    """Encode (H, W, C) levels."""
    import tifffile

    content, grey = io.BytesIO(), pixels.shape[2] == 1
    tifffile.imwrite(
        content,
        pixels[..., 0] if grey else pixels,
        photometric="minisblack" if grey else "rgb",
        compression="zlib",
        compressionargs={"level": 1},
        predictor=True,
        description=comment,
        metadata=None,
    )
    return content.getbuffer()


@contextmanager
def _opened(path: Path) -> Iterator["TiffFile"]:
    import tifffile

    thread, losses = threading.get_ident(), []

    def note(record: logging.LogRecord) -> bool:
        if threading.get_ident() != thread:
            return True
        if _LOSS.search(record.getMessage()):
            losses.append(record.getMessage().rpartition("> ")[2])
        return False

    tifffile.logger().addFilter(note)
    try:
        # An OME header can name other files on the reader's machine, which are not ours to read.
        with reporting_damage(path, "a TIFF"), tifffile.TiffFile(path, _multifile=False) as file:
            yield file
            if losses:
                raise ValueError(losses[0])
    finally:
        tifffile.logger().removeFilter(note)


def _full_size_series(file: "TiffFile") -> list["TiffPageSeries"]:
    largest = max((series.keyframe for series in file.series), key=lambda page: page.size)
    return [part for part in file.series if 2 * part.keyframe.size > largest.size and not part.keyframe.is_mask]


def _axes(series: "TiffPageSeries") -> str:
    """Name its axes. Many grey samples in one pixel are views, not colours."""
    page = series.keyframe
    return series.axes.replace("S", "I") if page.samplesperpixel > 4 and page.photometric < 2 else series.axes


def _channels_first(stored: np.ndarray, axes: str) -> np.ndarray:
    """Take a page's samples for its channels, or else a hyperstack's three channels."""
    channel = "S" if "S" in axes else "C" if "C" in axes and stored.shape[axes.index("C")] == 3 else None
    if channel is None:
        stored, axes, channel = stored[..., None], axes + "S", "S"
    return np.moveaxis(stored, [axes.index(name) for name in (channel, "Y", "X")], [-3, -2, -1])


def _upright(images: np.ndarray, orientation: int) -> np.ndarray:
    """Apply the Orientation tag, which is EXIF's."""
    images = images.swapaxes(-1, -2) if orientation in (5, 6, 7, 8) else images
    return np.flip(images, (-1,) * (orientation in (2, 3, 6, 7)) + (-2,) * (orientation in (3, 4, 7, 8)))

"""Single images, as (C, H, W) arrays."""

import io
import re
import struct
import zlib
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import PngImagePlugin

from ..utils.paths import PathLike, as_path
from .options import reporting_damage
from .tiff import SIGNATURES, encode_tiff, read_tiff
from .values import scale_into

_TIFF_SUFFIXES, _JPEG_SUFFIXES, _NETPBM_SUFFIXES = (".tif", ".tiff"), (".jpg", ".jpeg"), (".ppm", ".pgm", ".pnm")
DEEP_SUFFIXES = (".png", *_TIFF_SUFFIXES, *_NETPBM_SUFFIXES)
IMAGE_SUFFIXES = (*DEEP_SUFFIXES, ".bmp", *_JPEG_SUFFIXES)

_JPEG_QUALITY = 95
_BAND_VALUES = 2**17
_NETPBM_HEADER = re.compile(rb"P([2356])(?:(?:\s|#[^\r\n]*+)++(\d+)){3}")


class Levels(NamedTuple):
    """(C, H, W) pixels in their stored type, and the value of white if the file states one."""

    values: np.ndarray
    white: int | None = None


def find_images(folder: PathLike) -> list[Path]:
    """List the images in `folder` and below it, in a fixed order. Hidden files and folders are passed over."""
    root = as_path(folder)
    paths = sorted(
        path
        for path in root.rglob("*")
        if path.suffix.lower() in IMAGE_SUFFIXES
        and not any(part.startswith(".") or part in ("__MACOSX", "@eaDir") for part in path.relative_to(root).parts)
        and not path.is_dir()
    )
    if not paths:
        raise FileNotFoundError(f"no images ({', '.join(IMAGE_SUFFIXES)}) in {folder}")
    return paths


def decode(path: Path, content: bytes) -> np.ndarray:
    """Decode an image in OpenCV's layout, upright and without alpha.

    It takes the file's bytes, because on Windows OpenCV opens only ASCII paths.
    """
    try:
        pixels = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH)
    except cv2.error as error:
        if "CV_IO_MAX_IMAGE" in str(error):
            raise ValueError(f"{path} claims more than 2^30 pixels, or 2^20 on a side, which is the limit") from None
        pixels = None
    if pixels is None:
        raise ValueError(f"{path} is damaged, cut short, or not a {path.suffix} file")
    return pixels


def is_tiff(path: Path) -> bool:
    """Tell whether `path` names a TIFF file."""
    with path.open("rb") as file:
        return file.read(4) in SIGNATURES


def read_levels(path: Path) -> Levels:
    """Read RGB or grey. Alpha is dropped."""
    if is_tiff(path):
        tiff = read_tiff(path)
        if tiff.images.ndim > 3:
            raise ValueError(f"{path} is a stack of pages, where one image was expected; give it as an input by itself")
        return Levels(tiff.images, tiff.white)
    content = path.read_bytes()
    grey = False
    if content.startswith(b"\x89PNG"):
        # Checked first, or libpng would print a complaint of its own.
        with reporting_damage(path, "a PNG"), PngImagePlugin.PngImageFile(io.BytesIO(content)) as png:
            grey = content[25] == 4  # Grey with alpha, which OpenCV turns into colour.
            png.verify()
    planes = np.stack(cv2.split(decode(path, content))[::-1])
    header = _NETPBM_HEADER.match(content)
    # OpenCV scales 8-bit samples that are written as text, and no others.
    stated = header and (header[1] in b"56" or planes.dtype != np.uint8)
    return Levels(planes[:1] if grey else planes, int(header[2]) if header and stated else None)


def read_image(path: Path) -> np.ndarray:
    """Read an RGB or grey image, as (C, H, W) float32 in [0, 1]."""
    levels, white = read_levels(path)
    image = np.empty(levels.shape, np.float32)
    scale_into(image, levels, white, path)
    return image


def encode_image(suffix: str, image: np.ndarray, bits: int = 8, comment: str | None = None) -> bytes | memoryview:
    """Clamp, round and encode. An ASCII `comment` goes in the header or, for want of a place there, at the end."""
    suffix, pixels = suffix.lower(), _quantized(image, bits)
    if suffix in _TIFF_SUFFIXES:
        return encode_tiff(pixels, comment)
    if (suffix, len(image)) in ((".ppm", 1), (".pgm", 3)):
        raise ValueError(".ppm files hold RGB and .pgm files grey; write the other, or a PNG")
    if suffix == ".png":
        import imagecodecs

        # On photographs, run-length coding is as small as deflate's search for matches, in less time.
        codes = imagecodecs.PNG
        content = imagecodecs.png_encode(pixels, level=1, strategy=codes.STRATEGY.RLE, filter=codes.FILTER.UP)
    else:
        quality = [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY] if suffix in _JPEG_SUFFIXES else []
        written, encoded = cv2.imencode(suffix, pixels[..., ::-1], quality)
        if not written:
            raise ValueError(f"{suffix} cannot hold {pixels.shape[0]}x{pixels.shape[1]} pixels; write a folder")
        content = encoded.tobytes()
    return bytes(content) if comment is None else _with_comment(suffix, bytes(content), comment.encode("ascii"))


def write_image(path: Path, image: np.ndarray, bits: int = 8, comment: str | None = None) -> None:
    """Write a (C, H, W) image, as `encode_image` encodes it."""
    path.write_bytes(encode_image(path.suffix, image, bits, comment))


def _quantized(image: np.ndarray, bits: int) -> np.ndarray:
    """Turn (C, H, W) floats into (H, W, C) levels, by bands that stay within the cache."""
    pixels = np.empty((*image.shape[1:], len(image)), f"uint{bits}")
    rows = max(1, _BAND_VALUES // pixels[0].size)
    for top in range(0, len(pixels), rows):
        band = image[:, top : top + rows].clip(0, 1)
        band *= 2**bits - 1
        cv2.merge(list(np.rint(band, out=band).astype(pixels.dtype, order="C")), pixels[top : top + rows])
    return pixels


def png_chunk(kind: bytes, payload: bytes) -> bytes:
    """Frame `payload` as a PNG chunk."""
    return struct.pack(">I", len(payload)) + kind + payload + struct.pack(">I", zlib.crc32(kind + payload))


def jpeg_segment(marker: int, payload: bytes) -> bytes:
    """Frame `payload` as a JPEG segment."""
    return struct.pack(">BBH", 0xFF, marker, len(payload) + 2) + payload


def after_header(content: bytes, added: bytes) -> bytes:
    """Insert chunks after a PNG's IHDR, or segments after a JPEG's first, which is JFIF's."""
    at = 33 if content.startswith(b"\x89PNG") else 4 + int.from_bytes(content[4:6])
    return content[:at] + added + content[at:]


def _with_comment(suffix: str, content: bytes, text: bytes) -> bytes:
    if suffix == ".png":
        return after_header(content, png_chunk(b"tEXt", b"Comment\0" + text))
    if suffix in _JPEG_SUFFIXES:
        return after_header(content, jpeg_segment(0xFE, text))
    return content[:3] + b"# " + text + b"\n" + content[3:] if suffix in _NETPBM_SUFFIXES else content + text

"""Single images, as (C, H, W) arrays."""

import io
from pathlib import Path

import cv2
import numpy as np
from PIL import PngImagePlugin, TiffImagePlugin

from ..files import PathLike, as_path
from .options import damage_reported
from .values import scale_into

IMAGE_SUFFIXES = (".png", ".bmp", ".jpg", ".jpeg", ".tif", ".tiff")
DEEP_SUFFIXES = (".png", ".tif", ".tiff")

_JPEG_QUALITY = 95


def find_images(folder: PathLike) -> list[Path]:
    """The images in `folder` and below it, in a fixed order."""
    paths = sorted(path for path in as_path(folder).rglob("[!.]*") if path.suffix.lower() in IMAGE_SUFFIXES)
    if not paths:
        raise FileNotFoundError(f"no images ({', '.join(IMAGE_SUFFIXES)}) in {folder}")
    return paths


def decode(path: Path, content: bytes) -> np.ndarray:
    """Pixels as OpenCV holds them, upright and without alpha. On Windows it would open ASCII paths only."""
    try:
        pixels = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH)
    except cv2.error as error:
        if "CV_IO_MAX_IMAGE" in str(error):
            raise ValueError(f"{path} claims more than 2^30 pixels, or 2^20 on a side, which is the limit") from None
        pixels = None
    if pixels is None:
        raise ValueError(f"{path} is damaged, cut short, or not a {path.suffix} file")
    return pixels


def encode(suffix: str, pixels: np.ndarray) -> memoryview:
    quality = [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY] if suffix.lower() in (".jpg", ".jpeg") else []
    written, content = cv2.imencode(suffix, pixels, quality)
    if not written:
        raise ValueError(f"{suffix} cannot hold {pixels.shape[0]}x{pixels.shape[1]} pixels; write a folder")
    return content.data


def read_levels(path: Path) -> np.ndarray:
    """RGB or grey, in the type that is stored. Alpha is dropped."""
    content = path.read_bytes()
    grey = False
    if content.startswith(b"\x89PNG"):
        # Checked first, or libpng would print a complaint of its own.
        with damage_reported(path, "a PNG"), PngImagePlugin.PngImageFile(io.BytesIO(content)) as png:
            grey = content[25] == 4  # Grey with alpha, which OpenCV turns into colour.
            png.verify()
    planes = np.stack(cv2.split(decode(path, content))[::-1])
    if content.startswith((b"II", b"MM")):
        second = cv2.imdecodemulti(np.frombuffer(content, np.uint8), cv2.IMREAD_GRAYSCALE, range=(1, 2))[1]
        if second and second[0].shape == planes.shape[1:]:  # A smaller page is a thumbnail.
            raise ValueError(f"{path} is a stack of pages; save each view as an image of its own, or all as one array")
    if content.startswith((b"II", b"MM")) and planes.dtype == np.uint8:
        with damage_reported(path, "a TIFF"), TiffImagePlugin.TiffImageFile(io.BytesIO(content)) as tiff:
            if tiff.mode == "RGBA":  # OpenCV has multiplied its colours by alpha.
                return np.moveaxis(np.asarray(tiff), -1, 0)[:3]
    return planes[:1] if grey else planes


def read_image(path: Path) -> np.ndarray:
    """RGB or grey, as float32 in [0, 1]."""
    levels = read_levels(path)
    image = np.empty(levels.shape, np.float32)
    scale_into(image, levels, None, path)
    return image


def encode_image(suffix: str, image: np.ndarray, bits: int = 8) -> memoryview:
    """Clamp, round and encode."""
    levels = image.clip(0, 1)
    levels *= 2**bits - 1
    return encode(suffix, cv2.merge(list(np.rint(levels, out=levels).astype(f"uint{bits}")[::-1])))


def write_image(path: Path, image: np.ndarray, bits: int = 8) -> None:
    path.write_bytes(encode_image(path.suffix, image, bits))

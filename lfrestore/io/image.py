"""Single images, as (C, H, W) float32 arrays in [0, 1]."""

from pathlib import Path

import cv2
import numpy as np

from ..files import PathLike, as_path

IMAGE_SUFFIXES = (".png", ".bmp", ".jpg", ".jpeg", ".tif", ".tiff")


def find_images(folder: PathLike) -> list[Path]:
    """The images in `folder` and below it, in a fixed order."""
    paths = sorted(path for path in as_path(folder).rglob("[!.]*") if path.suffix.lower() in IMAGE_SUFFIXES)
    if not paths:
        raise FileNotFoundError(f"no images ({', '.join(IMAGE_SUFFIXES)}) in {folder}")
    return paths


def decode(path: Path) -> np.ndarray:
    """A file's pixels as OpenCV holds them. It is given bytes, because on Windows it opens ASCII paths only."""
    content = np.fromfile(path, np.uint8)
    try:
        pixels = cv2.imdecode(content, cv2.IMREAD_UNCHANGED)
    except cv2.error:
        pixels = None
    if pixels is None:
        raise ValueError(f"{path} is damaged, cut short, or not a {path.suffix} file")
    return pixels


def encode(path: Path, pixels: np.ndarray) -> None:
    path.write_bytes(cv2.imencode(path.suffix, pixels)[1].data)


def read_image(path: Path) -> np.ndarray:
    """RGB or grey, from 8 or 16 bits. Alpha is dropped."""
    pixels = decode(path)
    if pixels.dtype not in (np.uint8, np.uint16):
        raise ValueError(f"{path} holds {pixels.dtype} values, whose range is unclear; expected 8 or 16 bits")
    planes = np.moveaxis(np.atleast_3d(pixels), -1, 0)
    planes = planes[2::-1] if len(planes) >= 3 else planes[:1]
    return np.divide(planes, np.iinfo(pixels.dtype).max, dtype=np.float32, order="C")


def write_image(path: Path, image: np.ndarray, bits: int = 8) -> None:
    """Clamp, round and write."""
    levels = np.rint(image.clip(0, 1) * (2**bits - 1)).astype(f"uint{bits}")
    encode(path, cv2.merge(list(levels[::-1])))

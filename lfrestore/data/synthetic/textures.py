"""Images to texture synthetic scenes with: drawn ones, and any photographs that the user has."""

import string
from collections.abc import Callable

import cv2
import numpy as np
import torch
from torch import Tensor

from ...io.image import find_images, read_image
from ...ops import resize
from ...utils.paths import PathLike

SIDE = 384
_DRAWN_SIDE = 2 * SIDE  # Drawn large and shrunk, for clean edges.
_PHOTO_SHARE = 0.6
_FONTS = [cv2.FONT_HERSHEY_SIMPLEX, cv2.FONT_HERSHEY_DUPLEX, cv2.FONT_HERSHEY_COMPLEX, cv2.FONT_HERSHEY_SCRIPT_COMPLEX]


def texture_bank(count: int = 16, photos: PathLike | None = None, seed: int = 0, side: int = SIDE) -> Tensor:
    """Draw RGB textures for the renderer, as (count, 3, side, side): dead leaves, text, patterns and strokes.

    Args:
        count: the number of textures.
        photos: a folder of images, searched at any depth. Six textures in ten are then crops of them.
        seed: picks the textures.
        side: in pixels. A smaller one shows the same pictures from farther away.

    Raises:
        FileNotFoundError: `photos` holds no images.

    Example:
        >>> texture_bank(2).shape
        torch.Size([2, 3, 384, 384])
    """
    rng = np.random.default_rng(seed)
    paths = [] if photos is None else find_images(photos)
    crop_count = round(count * _PHOTO_SHARE) if paths else 0
    textures = []
    for index, choice in enumerate(rng.permutation(len(paths))[:crop_count]):
        photo = torch.from_numpy(read_image(paths[choice])).expand(3, -1, -1)
        textures += [resize(_crop(photo, rng), size=(side, side)) for _ in range(index, crop_count, len(paths))]
    for index in range(count - crop_count):
        image = _PAINTERS[index % len(_PAINTERS)](rng)
        shrunk = cv2.resize(image, (side, side), interpolation=cv2.INTER_AREA)
        textures.append(torch.from_numpy(shrunk).movedim(-1, 0) / 255)
    return torch.stack(textures).clamp_(0, 1)


def _crop(photo: Tensor, rng: np.random.Generator) -> Tensor:
    side = min(*photo.shape[1:], round(SIDE * 2 ** rng.uniform(0, 1)))
    top, left = (rng.integers(length - side + 1) for length in photo.shape[1:])
    return photo[:, top : top + side, left : left + side]


def _colors(rng: np.random.Generator, count: int) -> list[list[float]]:
    """Shades around one tint, as the parts of a real surface are."""
    shades = rng.uniform(0.05, 0.95, (count, 1)) + rng.normal(0, 0.12, 3) + rng.normal(0, 0.05, (count, 3))
    return (255 * shades.clip(0, 1)).tolist()


def _blank(rng: np.random.Generator) -> np.ndarray:
    return np.full((_DRAWN_SIDE, _DRAWN_SIDE, 3), _colors(rng, 1)[0], np.uint8)


def _dead_leaves(rng: np.random.Generator) -> np.ndarray:
    """Shapes whose sizes follow an inverse cube law, which gives the statistics of natural images."""
    image, count = _blank(rng), 3000
    smallest, largest = rng.uniform(5, 14), 200
    radii = (smallest**-2 - rng.random(count) * (smallest**-2 - largest**-2)) ** -0.5
    corners = int(rng.choice([3, 4, 24, 24]))
    outline = np.exp(2j * np.pi * np.arange(corners) / corners)
    outlines = outline.real + 1j * outline.imag * rng.uniform(0.4, 1, (count, 1))
    turned = outlines * (radii * np.exp(2j * np.pi * rng.random(count)))[:, None]
    points = np.stack([turned.real, turned.imag], -1) + rng.uniform(0, _DRAWN_SIDE, (count, 1, 2))
    for polygon, color in zip((16 * points).astype(np.int32), _colors(rng, count), strict=True):
        cv2.fillConvexPoly(image, polygon, color, cv2.LINE_AA, shift=4)
    return image


def _text(rng: np.random.Generator) -> np.ndarray:
    image = _blank(rng)
    ink = [245.0 if image.mean() < 128 else 10.0] * 3
    letters = list(string.ascii_letters + string.digits + " " * 12)
    baseline = 0
    while baseline < _DRAWN_SIDE:
        size = 2 ** rng.uniform(-0.3, 1.8)
        baseline += round(34 * size)
        line, font = "".join(rng.choice(letters, 64)), _FONTS[rng.integers(len(_FONTS))]
        cv2.putText(image, line, (0, baseline), font, size, ink, round(size * rng.uniform(1, 2.5)), cv2.LINE_AA)
    return image


def _pattern(rng: np.random.Generator) -> np.ndarray:
    """Stripes, checks, grids or rings, bent a little, as on cloth, tiles and wood."""
    ys, xs = np.mgrid[:_DRAWN_SIDE, :_DRAWN_SIDE].astype(np.float32)
    bend = cv2.resize(rng.normal(0, rng.choice([0, 4, 20]), (6, 6, 2)), ys.shape, interpolation=cv2.INTER_CUBIC)
    ys, xs = ys + bend[..., 0], xs + bend[..., 1]
    frequency, threshold = 2 * np.pi / 2 ** rng.uniform(3.6, 6.5), rng.uniform(-0.9, 0.9)
    down, across = np.sin(ys * frequency), np.sin(xs * frequency * 2 ** rng.uniform(-1, 0))
    rings = np.sin(np.hypot(ys - SIDE, xs - SIDE) * frequency)
    wave = [down - threshold, down * across, np.maximum(down, across) - abs(threshold), rings][rng.integers(4)]
    coverage = (0.5 + wave / frequency / 2 ** rng.uniform(0, 2.5)).clip(0, 1)[..., None]
    first, second = np.array(_colors(rng, 2))
    return (first + (second - first) * coverage).astype(np.uint8)


def _strokes(rng: np.random.Generator) -> np.ndarray:
    """Straight lines and boxes, as on buildings and shelves."""
    image = _blank(rng)
    for color in _colors(rng, int(rng.integers(40, 250))):
        start = rng.uniform(0, _DRAWN_SIDE, 2)
        ends = [tuple(map(int, point)) for point in (start, start + rng.normal(0, 150, 2))]
        draw = cv2.line if rng.random() < 0.5 else cv2.rectangle
        filled = draw is cv2.rectangle and rng.random() < 0.3
        draw(image, ends[0], ends[1], color, cv2.FILLED if filled else int(rng.integers(2, 10)), cv2.LINE_AA)
    return image


_PAINTERS: list[Callable[[np.random.Generator], np.ndarray]] = [_dead_leaves, _text, _pattern, _dead_leaves, _strokes]

"""A photograph's EXIF and colour profile, carried from one file to another."""

import io
import struct
import zlib
from pathlib import Path

from PIL import ExifTags, Image, JpegImagePlugin, PngImagePlugin

from ..utils.paths import PathLike, as_path, atomic_file
from .image import after_header, jpeg_segment, png_chunk
from .options import reporting_damage
from .tiff import SIGNATURES

_Tag = ExifTags.Base
_PNG, _JPEG, _EXIF_HEADER = b"\x89PNG", b"\xff\xd8", b"Exif\0\0"
_SEGMENT, _PROFILE_PART = 65533, 65519
# The first directory's other tags say how the source's own pixels were stored.
_KEPT = (
    *(_Tag.ImageDescription, _Tag.Make, _Tag.Model, _Tag.Software, _Tag.DateTime, _Tag.Artist, _Tag.Copyright),
    *(_Tag.XResolution, _Tag.YResolution, _Tag.ResolutionUnit, _Tag.WhitePoint, _Tag.PrimaryChromaticities),
    *(_Tag.HostComputer, _Tag.Rating, _Tag.XPTitle, _Tag.XPComment, _Tag.XPAuthor, _Tag.XPKeywords, _Tag.XPSubject),
)


def copy_metadata(source: PathLike, destination: PathLike) -> None:
    """Add the EXIF and the colour profile of the image `source` to an image that `save` wrote. No pixel changes.

    Both may be JPEG, PNG or TIFF; with any other format, nothing happens. The EXIF includes any GPS position. Its
    orientation, size and thumbnail are left out, since `load` turns pixels upright and a model changes them.

    Args:
        source: the photograph that was read.
        destination: the file to add them to.

    Raises:
        ValueError: the source's metadata is damaged, or too large for a JPEG. The destination stays as it was.

    Example:
        >>> copy_metadata("dive.jpg", "clear.jpg")  # doctest: +SKIP
    """
    add_metadata(as_path(destination), *read_metadata(as_path(source)))


def read_metadata(path: Path) -> tuple[Image.Exif, bytes | None]:
    """Read the EXIF tags that stay true of a restored image, and the ICC profile if it is for RGB or grey."""
    found, kept, profile = Image.Exif(), Image.Exif(), None
    with path.open("rb") as file, reporting_damage(path, "an image with whole metadata"):
        signature = file.read(4)
        file.seek(0)
        if signature in SIGNATURES:
            found.load_from_fp(file)
            profile = found.get(_Tag.InterColorProfile)
        elif signature.startswith((_PNG, _JPEG)):
            image = (PngImagePlugin.PngImageFile if signature == _PNG else JpegImagePlugin.JpegImageFile)(file)
            found, profile = image.getexif(), image.info.get("icc_profile")
        kept.update({tag: found[tag] for tag in _KEPT if tag in found})
        kept.update({tag: dict(found.get_ifd(tag)) for tag in (_Tag.ExifOffset, _Tag.GPSInfo) if tag in found})
        details = kept.get(_Tag.ExifOffset, {})
        if ExifTags.IFD.Interop in details:
            details[ExifTags.IFD.Interop] = dict(found.get_ifd(ExifTags.IFD.Interop))
    for tag in (_Tag.ExifImageWidth, _Tag.ExifImageHeight):
        details.pop(tag, None)
    return kept, profile if isinstance(profile, bytes) and profile[16:20] in (b"RGB ", b"GRAY") else None


def add_metadata(path: Path, exif: Image.Exif, profile: bytes | None) -> None:
    """Put what `read_metadata` gave into the image at `path`."""
    if not (len(exif) or profile):
        return
    content = path.read_bytes()
    try:
        if content.startswith(_PNG):
            content = after_header(content, _png_chunks(exif, profile))
        elif content.startswith(_JPEG):
            content = after_header(content, _jpeg_segments(exif, profile))
        elif content[:4] in SIGNATURES[:2]:
            content = _tagged_tiff(content, exif, profile)
        else:
            return
    # Pillow's errors, for a tag of the wrong type or one that it cannot write.
    except (struct.error, TypeError, AttributeError, ValueError, NotImplementedError) as error:
        raise ValueError(f"{path} cannot hold this EXIF: {error}") from error
    with atomic_file(path, overwrite=True) as temporary:
        temporary.write_bytes(content)


def _png_chunks(exif: Image.Exif, profile: bytes | None) -> bytes:
    chunks = png_chunk(b"iCCP", b"ICC profile\0\0" + zlib.compress(profile)) if profile else b""
    return chunks + png_chunk(b"eXIf", exif.tobytes().removeprefix(_EXIF_HEADER)) if len(exif) else chunks


def _jpeg_segments(exif: Image.Exif, profile: bytes | None) -> bytes:
    tags = exif.tobytes() if len(exif) else b""
    if len(tags) > _SEGMENT:
        raise ValueError(f"it has {len(tags)} bytes, and a JPEG has room for {_SEGMENT}; write a PNG or a TIFF")
    parts = (
        [profile[start : start + _PROFILE_PART] for start in range(0, len(profile), _PROFILE_PART)] if profile else []
    )
    segments = [jpeg_segment(0xE2, b"ICC_PROFILE\0" + bytes([n, len(parts)]) + part) for n, part in enumerate(parts, 1)]
    return (jpeg_segment(0xE1, tags) if tags else b"") + b"".join(segments)


def _tagged_tiff(content: bytes, exif: Image.Exif, profile: bytes | None) -> bytes:
    """Put a new directory before the whole file. Pillow moves the strips' offsets by that directory's length."""
    tags = Image.Exif()
    tags.load_from_fp(io.BytesIO(content))
    # `load` may need the description that `save` wrote.
    tags.update({tag: value for tag, value in exif.items() if tag != _Tag.ImageDescription or tag not in tags})
    if profile:
        tags[_Tag.InterColorProfile] = profile
    return tags.tobytes().removeprefix(_EXIF_HEADER) + content

import numpy as np
import pytest
import torch
from PIL import ExifTags, Image, ImageCms

import lfrestore as lfr
from lfrestore.cli import main
from lfrestore.io.metadata import copy_metadata

TAG = ExifTags.Base
PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def photograph(path, profile=PROFILE, note=b"note", size=(24, 40)):
    """Write a photograph that a camera took on its side."""
    exif = Image.Exif()
    exif.update({TAG.Make: "Nikonos", TAG.Orientation: 6})
    exif[TAG.ExifOffset] = {TAG.DateTimeOriginal: "2020:01:02 03:04:05", TAG.MakerNote: note}
    exif[TAG.GPSInfo] = {ExifTags.GPS.GPSLatitudeRef: "S"}
    pixels = np.random.default_rng(0).integers(40, 200, (*size, 3), np.uint8)
    Image.fromarray(pixels).save(path, exif=exif.tobytes(), icc_profile=profile)
    return path


def restore(*arguments):
    with pytest.raises(SystemExit, match="0"):
        main(["restore", *map(str, arguments), "--model", "stretch"])


@pytest.mark.parametrize("source", ["jpg", "png", "tif"])
@pytest.mark.parametrize("result", ["jpg", "png", "tif"])
def test_restore_keeps_exif_and_profile_and_does_not_turn_the_picture_twice(tmp_path, source, result):
    given, out, bare = photograph(tmp_path / f"in.{source}"), tmp_path / f"out.{result}", tmp_path / f"bare.{result}"
    restore(given, "-o", out)
    with Image.open(out) as image:
        exif = image.getexif()
        assert image.info["icc_profile"] == PROFILE and image.size == (24, 40)
        assert exif[TAG.Make] == "Nikonos" and exif.get(TAG.Orientation, 1) == 1
        assert exif.get_ifd(TAG.ExifOffset)[TAG.DateTimeOriginal] == "2020:01:02 03:04:05"
        assert exif.get_ifd(TAG.GPSInfo) == {ExifTags.GPS.GPSLatitudeRef: "S"}
    lfr.save(lfr.restore(lfr.load(given), "stretch"), bare)
    assert torch.equal(lfr.load(out).data, lfr.load(bare).data)


@pytest.mark.parametrize("suffix", ["jpg", "tif"])
def test_a_long_profile_and_a_picture_of_many_strips_come_through_whole(tmp_path, suffix):
    long, out = PROFILE + bytes(range(256)) * 600, tmp_path / f"out.{suffix}"
    lfr.save(torch.rand(1, 1, 3, 400, 500), out)
    before = lfr.load(out).data
    copy_metadata(photograph(tmp_path / "in.png", long), out)
    with Image.open(out) as image:
        assert image.info["icc_profile"] == long
    assert torch.equal(lfr.load(out).data, before)


def test_a_photograph_restored_over_itself_keeps_its_metadata(tmp_path):
    restore(path := photograph(tmp_path / "in.jpg"), "-o", path, "--overwrite")
    with Image.open(path) as image:
        assert image.getexif()[TAG.Make] == "Nikonos"


def test_exif_too_long_for_a_jpeg_costs_a_warning_and_not_the_result(tmp_path, capsys):
    restore(photograph(tmp_path / "in.png", note=bytes(70_000)), "-o", tmp_path / "out.jpg")
    assert "without its EXIF" in capsys.readouterr().err and lfr.load(tmp_path / "out.jpg").size == (40, 24)

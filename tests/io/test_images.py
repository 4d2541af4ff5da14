"""Depths, and images as other programs write them: TIFF, PPM, quilts, and our own mosaics."""

import tempfile
from pathlib import Path

import cv2
import h5py
import numpy as np
import pytest
import tifffile
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps

import lfrestore as lfr

VIEWS = np.random.default_rng(0).integers(0, 65536, (2, 3, 10, 12, 3), np.uint16)
BYTES = (VIEWS >> 8).astype(np.uint8)


def assert_holds(light_field, views, white=None):
    white = white or (np.iinfo(views.dtype).max if views.dtype.kind == "u" else 1)
    np.testing.assert_allclose(light_field.numpy("u v h w c"), views / white, atol=1e-6, strict=False)
    assert light_field.numpy("u v h w c").shape == views.shape


@settings(max_examples=40)
@given(
    st.sampled_from([(np.uint8, 255), (np.uint16, 65535), (np.uint16, 4095)]),
    st.tuples(st.integers(1, 3), st.integers(1, 3), st.integers(5, 8), st.integers(5, 8), st.sampled_from([1, 3])),
    st.lists(st.sampled_from(["views", "f.h5", "f.png", "f.tif", "f.pnm"]), max_size=3),
)
def test_levels_and_depth_survive_any_chain_of_formats(kind, shape, chain):
    levels = np.random.default_rng(1).integers(0, kind[1], shape, kind[0], endpoint=True)
    light_field = lfr.LightField.from_array(levels, "u v h w c")
    with tempfile.TemporaryDirectory() as folder:
        for step, name in enumerate([*chain, "last"]):
            lfr.save(light_field.central(None)[:, :].to("cpu"), path := Path(folder, f"{step}{name}"))
            light_field = lfr.load(path)
        written = cv2.imread(str(path / "view_01_01.png"), cv2.IMREAD_UNCHANGED)
    np.testing.assert_array_equal(np.atleast_3d(written)[..., ::-1], levels[0, 0], strict=True)


def test_floats_get_sixteen_bits_where_the_format_has_them(tmp_path):
    with h5py.File(tmp_path / "old.h5", "w") as file:
        file.attrs["lfrestore_format_version"], file["data"] = 1, torch.rand(1, 2, 3, 8, 9).numpy()
    floats = lfr.load(tmp_path / "old.h5")
    for name, asked, written in [("a", None, 16), ("b", 8, 8), ("c.jpg", None, 8), ("d.h5", None, None)]:
        lfr.save(floats, tmp_path / name, bits=asked)
        assert lfr.load(tmp_path / name).bits == written


def test_an_eight_bit_centre_does_not_make_the_rest_shallow(tmp_path):
    lfr.save(lfr.LightField.from_array(VIEWS, "u v h w c"), tmp_path)
    Image.new("RGB", (12, 10)).save(tmp_path / "view_02_02.png")
    assert lfr.load(tmp_path).bits == 16


@pytest.mark.parametrize("layout", ["mosaic", "macropixel"])
@pytest.mark.parametrize("suffix", [".png", ".tif", ".bmp", ".jpg", ".ppm"])
def test_our_images_say_how_they_hold_their_views(tmp_path, suffix, layout):
    lfr.save(lfr.LightField.from_array(BYTES, "u v h w c"), path := tmp_path / f"f{suffix}", layout=layout)
    with Image.open(path) as image:
        pixels = np.asarray(image)
    assert_holds(lfr.load(path, grid=(1, 1)), pixels[None, None])
    assert torch.equal(lfr.load(path).data, lfr.load(path, layout=layout, grid=(2, 3)).data)
    assert lfr.load(path, layout="mosaic", grid=(4, 2)).grid == (4, 2)


def test_a_crop_that_kept_our_comment_is_one_view(tmp_path):
    lfr.save(lfr.LightField.from_array(BYTES, "u v h w c"), tmp_path / "f.jpg")
    with Image.open(tmp_path / "f.jpg") as image:
        image.crop((0, 0, 12, 10)).save(tmp_path / "crop.jpg", comment=image.info["comment"])
    assert lfr.load(tmp_path / "crop.jpg").grid == (1, 1)


@pytest.mark.parametrize(("name", "side"), [("a.eslf.png", 14), ("a-ESLF.png", 14), ("eslf_notes.png", 1)])
def test_lytros_names(tmp_path, name, side):
    Image.new("RGB", (42, 28)).save(tmp_path / name)
    assert lfr.load(tmp_path / name).grid == (side, side)


@pytest.mark.parametrize("name", ["q_qs3x2a0.75.png", "q_qs3x2.png"])
def test_a_quilt_is_one_row_of_views_from_the_bottom_left(tmp_path, name):
    tiles = np.concatenate([np.concatenate(row, 1) for row in BYTES[::-1]])
    Image.fromarray(np.pad(tiles, [(1, 0), (0, 2), (0, 0)])).save(tmp_path / name)
    assert_holds(quilt := lfr.load(tmp_path / name), BYTES.reshape(1, 6, 10, 12, 3))
    lfr.save(quilt, tmp_path / f"new_{name}")
    np.testing.assert_array_equal(Image.open(tmp_path / f"new_{name}"), tiles)
    with pytest.raises(ValueError, match="quilt of 1x6"):
        lfr.save(quilt[:, :5], tmp_path / f"few_{name}")


@pytest.mark.parametrize("white", [15, 255, 1023, 65535])
@pytest.mark.parametrize(("magic", "channels"), [("P2", 1), ("P3", 3), ("P5", 1), ("P6", 3)])
def test_netpbm_has_its_own_white(tmp_path, magic, channels, white):
    levels = (VIEWS[:1, :1, ..., :channels] % np.int64(white + 1)).astype(">u2" if white > 255 else "u1")
    body = levels.tobytes() if magic > "P4" else " ".join(map(str, levels.ravel())).encode() + b"\n"
    (tmp_path / "1.pnm").write_bytes(f"{magic}\n# 7 by 9\n12 10\n{white}\n".encode() + body)
    assert_holds(lfr.load(tmp_path / "1.pnm"), levels, white)
    assert_holds(lfr.load(tmp_path), levels, white)


@pytest.mark.parametrize(
    ("stored", "options", "expected", "white"),
    [
        (VIEWS[0, 0].transpose(2, 0, 1), {"photometric": "rgb", "planarconfig": "separate"}, VIEWS[0, 0], None),
        (~VIEWS[0, 0, ..., 0], {"photometric": "miniswhite"}, VIEWS[0, 0, ..., :1], None),
        (VIEWS[0, 0], {"compression": "lzw", "byteorder": ">", "bigtiff": True}, VIEWS[0, 0], None),
        (VIEWS[0, 0], {"compression": "zlib", "tile": (16, 16)}, VIEWS[0, 0], None),
        (VIEWS[0, 0, ..., 0] >> 4, {"bitspersample": 12}, VIEWS[0, 0, ..., :1] >> 4, 4095),
        (VIEWS[0, 0, ..., :2], {"photometric": "minisblack", "extrasamples": [2]}, VIEWS[0, 0, ..., :1], None),
        (VIEWS[0, 0] / 65535, {"compression": "zlib", "predictor": True, "photometric": "rgb"}, VIEWS[0, 0], None),
    ],
)
def test_kinds_of_tiff(tmp_path, stored, options, expected, white):
    tifffile.imwrite(tmp_path / "1.tif", stored, **options)
    assert_holds(lfr.load(tmp_path / "1.tif"), expected[None, None], white)
    assert_holds(lfr.load(tmp_path), expected[None, None], white)


@pytest.mark.parametrize(
    ("mode", "options"),
    [("P", {}), ("1", {}), ("CMYK", {}), ("RGB", {"compression": "tiff_lzw"}), ("YCbCr", {"compression": "jpeg"})],
)
def test_tiffs_look_as_they_do_in_pillow(tmp_path, mode, options):
    Image.fromarray(BYTES[0, 0]).convert(mode).save(tmp_path / "f.tif", **options)
    with Image.open(tmp_path / "f.tif") as image:
        expected = np.asarray(image.convert("RGB"))[..., : 1 if mode == "1" else 3]
    np.testing.assert_allclose(lfr.load(tmp_path / "f.tif").numpy("u v h w c")[0, 0] * 255, expected, atol=1.01)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_tiff_is_read_upright(tmp_path, orientation):
    tifffile.imwrite(tmp_path / "f.tif", BYTES[0, 0], extratags=[(274, "H", 1, orientation, True)])
    image = Image.fromarray(BYTES[0, 0])
    image.getexif()[274] = orientation
    assert_holds(lfr.load(tmp_path / "f.tif"), np.asarray(ImageOps.exif_transpose(image))[None, None])


def write_page_by_page(path):
    for page in VIEWS.reshape(6, 10, 12, 3):
        tifffile.imwrite(path, page, append=True)


@pytest.mark.parametrize(
    ("write", "options"),
    [
        (write_page_by_page, {"grid": (2, 3)}),
        (lambda path: tifffile.imwrite(path, VIEWS.reshape(6, 10, 12, 3), metadata=None), {"grid": (2, 3)}),
        (lambda path: tifffile.imwrite(path, VIEWS), {}),
        (lambda path: tifffile.imwrite(path, np.moveaxis(VIEWS, -1, 2), imagej=True), {}),
        (lambda path: tifffile.imwrite(path, np.moveaxis(VIEWS, -1, 2), ome=True, photometric="minisblack"), {}),
        (lambda path: tifffile.imwrite(path, VIEWS.transpose(2, 3, 0, 1, 4)), {"axes": "h w u v c"}),
    ],
)
def test_a_stack_of_pages_is_a_light_field(tmp_path, write, options):
    write(tmp_path / "f.tif")
    assert_holds(lfr.load(tmp_path / "f.tif", **options), VIEWS)
    assert_holds(lfr.load(tmp_path / "f.tif", views=(1, 2), **options), VIEWS[1:, :2])


def test_many_grey_samples_are_views(tmp_path):
    tifffile.imwrite(tmp_path / "f.tif", VIEWS[..., 0].reshape(6, 10, 12), photometric="minisblack", planarconfig=2)
    assert_holds(lfr.load(tmp_path / "f.tif", grid=(2, 3)), VIEWS[..., :1])


def test_unclear_stacks_are_refused(tmp_path):
    tifffile.imwrite(tmp_path / "planes.tif", np.zeros((4, 4, 10, 12), np.uint8), photometric="rgb", planarconfig=2)
    with pytest.raises(ValueError, match="--axes"):
        lfr.load(tmp_path / "planes.tif")
    assert lfr.load(tmp_path / "planes.tif", axes="u v h w").grid == (4, 4)
    for height in (10, 10, 10, 10, 9):
        tifffile.imwrite(tmp_path / "uneven.tif", BYTES[0, 0, :height], append=True)
    with pytest.raises(ValueError, match="pages differ"):
        lfr.load(tmp_path / "uneven.tif")


@pytest.mark.parametrize("options", [{}, {"metadata": None, "compression": "zlib"}, {"imagej": True}, {"ome": True}])
def test_a_stack_that_is_cut_short_never_passes_for_a_smaller_grid(tmp_path, options, caplog):
    pages = np.tile(VIEWS[0, :, ..., 0], (3, 1, 1))
    tifffile.imwrite(tmp_path / "f.tif", pages, **options)
    content = (tmp_path / "f.tif").read_bytes()
    for length in range(8, len(content), 61):
        (tmp_path / "f.tif").write_bytes(content[:length])
        try:
            loaded = lfr.load(tmp_path / "f.tif")
        except ValueError as error:
            assert "f.tif is damaged" in str(error)
        else:  # Only descriptions were lost.
            assert_holds(loaded, pages.reshape(3, 3, 10, 12, 1))
    assert not caplog.records


@pytest.mark.parametrize("compression", ["zlib", "lzw", "packbits"])
def test_a_hole_in_a_compressed_tiff_is_an_error(tmp_path, compression):
    tifffile.imwrite(tmp_path / "f.tif", VIEWS.reshape(60, 12, 3), compression=compression, rowsperstrip=8)
    content = bytearray((tmp_path / "f.tif").read_bytes())
    content[2000:3000] = bytes(1000)
    (tmp_path / "f.tif").write_bytes(content)
    with pytest.raises(ValueError, match=r"f\.tif is damaged"):
        lfr.load(tmp_path / "f.tif")

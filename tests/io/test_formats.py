"""Light fields in one file. Folders of views are in test_io.py."""

import struct
import tempfile
import zipfile
import zlib
from pathlib import Path

import h5py
import hdf5storage
import numpy as np
import pytest
import scipy.io
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import lfrestore as lfr
from lfrestore import ops

UVHWC = np.random.default_rng(0).integers(0, 256, (4, 5, 9, 11, 3), np.uint8)
EXPECTED = torch.from_numpy(UVHWC).movedim(-1, 2) / 255


def write_h5(path, **arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)


WRITERS = {
    "v5.mat": lambda path, **arrays: scipy.io.savemat(path, arrays, do_compression=True),
    "v73.mat": lambda path, **arrays: hdf5storage.savemat(str(path), arrays, store_python_metadata=False),
    "f.npz": lambda path, **arrays: np.savez_compressed(path, **arrays),
    "f.h5": write_h5,
}


@pytest.mark.parametrize(
    ("name", "saving", "tolerance"),
    [
        ("光 é.mat", {}, 0),
        ("光 é.MAT", {"layout": "v7.3"}, 0),
        ("光 é.NPY", {}, 0),
        ("光 é.npz", {}, 0),
        ("光 é.png", {"layout": "mosaic"}, 0.5 / 255),
        ("f.bmp", {"layout": "macropixel"}, 0.5 / 255),
        ("f.png", {"layout": "macropixel", "bits": 16}, 0.5 / 65535),
        ("f.tif", {"layout": "mosaic", "bits": 16}, 0.5 / 65535),
    ],
)
@given(
    grid=st.tuples(st.integers(1, 5), st.integers(1, 5)),
    channels=st.sampled_from([1, 3]),
    size=st.tuples(st.integers(5, 9), st.integers(5, 9)),
)
def test_round_trips(name, saving, tolerance, grid, channels, size):
    original = lfr.LightField(torch.rand(*grid, channels, *size), torch.randn(size))
    loading = {"layout": saving["layout"], "grid": grid} if tolerance else {}
    with tempfile.TemporaryDirectory() as folder:
        lfr.save(original, Path(folder, name), **saving)
        loaded = lfr.load(Path(folder, name), **loading)
        part = lfr.load(Path(folder, name), views=(1, max(1, grid[1] - 1)), **loading)
        assert [path.name for path in Path(folder).iterdir()] == [name]
    torch.testing.assert_close(loaded.data, original.data, atol=tolerance and tolerance + 1e-7, rtol=0)
    assert torch.equal(part.data, loaded.central(part.grid).data)
    if name.lower().endswith((".mat", ".npz")):
        assert torch.equal(loaded.disparity, original.disparity)


def test_other_programs_read_what_we_write(tmp_path):
    for name, layout in {"5.mat": None, "7.mat": "v7.3", "m.png": None, "p.png": "macropixel", "f.npy": None}.items():
        lfr.save(EXPECTED, tmp_path / name, layout=layout)
    with h5py.File(tmp_path / "7.mat") as file:
        for array in (scipy.io.loadmat(tmp_path / "5.mat")["LF"], file["LF"][()].T, np.load(tmp_path / "f.npy")):
            np.testing.assert_allclose(array * 255, UVHWC, atol=1e-4)
    np.testing.assert_array_equal(np.asarray(Image.open(tmp_path / "m.png"))[9:18, 22:33], UVHWC[1, 2])
    np.testing.assert_array_equal(np.asarray(Image.open(tmp_path / "p.png"))[1::4, 2::5], UVHWC[1, 2])


@pytest.mark.parametrize("name", WRITERS)
def test_the_light_field_toolboxs_weight_channel_is_dropped(tmp_path, name):
    WRITERS[name](tmp_path / name, LF=np.concatenate([UVHWC, UVHWC[..., :1]], -1) * np.uint16(257), gain=np.ones(3))
    torch.testing.assert_close(lfr.load(tmp_path / name, views=(2, 3)).data, EXPECTED[1:3, 1:4])


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize(
    ("arrays", "message", "settled_by"),
    [
        ({"a": UVHWC, "b": UVHWC}, r"key= \(--key", {"key": "b"}),
        ({"a": UVHWC.transpose(2, 3, 0, 1, 4)}, r"axes= \(--axes", {"axes": "h w u v c"}),
        ({"a": UVHWC.reshape(20, 9, 11, 3)}, r"axes= \(--axes", {"axes": "nhwc", "grid": (4, 5)}),
        ({"LF": UVHWC.astype(float)}, r"peak= \(--peak", {"peak": 255}),
        ({"LF": UVHWC.astype(np.int32)}, r"peak= \(--peak", {"peak": 255}),
    ],
)
def test_what_is_unclear_is_refused_until_an_argument_settles_it(tmp_path, name, arrays, message, settled_by):
    WRITERS[name](tmp_path / name, **arrays)
    with pytest.raises(ValueError, match=f"{name}.*{message}"):
        lfr.load(tmp_path / name)
    torch.testing.assert_close(lfr.load(tmp_path / name, views=(2, 3), **settled_by).data, EXPECTED[1:3, 1:4])


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.zeros((3, 3, 3, 8, 9)), '"u v c h w" or "c u v h w"'),
        (np.zeros((9, 3, 16, 16)), "order of axes"),
        (np.full((2, 5, 8, 9), np.nan), "NaN"),
        (np.zeros((2, 3, 8, 9), complex), "complex128 values"),
        (np.array([{}]), "damaged, cut short, or not a NumPy"),
    ],
)
def test_unusable_arrays(tmp_path, array, message):
    np.save(tmp_path / "f.npy", array)
    with pytest.raises(ValueError, match=f"f.npy.*{message}"):
        lfr.load(tmp_path / "f.npy")


@pytest.mark.parametrize("kept", [0, 0.1, 0.9])
@pytest.mark.parametrize("name", ["f.mat", "f7.mat", "f.npy", "f.npz", "f.png", "f.jpg", "f.tif", "f.bmp"])
def test_truncated_files_are_named_in_one_line(tmp_path, name, kept):
    lfr.save(EXPECTED, tmp_path / name, layout="v7.3" if "7" in name else None)
    content = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(content[: int(len(content) * kept)])
    with pytest.raises(ValueError, match=f"{name} is damaged") as error:
        lfr.load(tmp_path / name)
    assert "\n" not in str(error.value)


def test_headers_that_claim_too_much_are_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "f.npz", "w") as archive, archive.open("LF.npy", "w") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (9, 9, 10**5, 10**5, 3)}
        np.lib.format.write_array_header_1_0(file, header)
    with pytest.raises(MemoryError, match="past the limit"):
        lfr.load(tmp_path / "f.npz", views=(1, 1))

    Image.new("RGB", (4, 4)).save(tmp_path / "f.png")
    png = (tmp_path / "f.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", 60000, 60000) + png[24:29]
    (tmp_path / "f.png").write_bytes(png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:])
    with pytest.raises(ValueError, match="limit"):
        lfr.load(tmp_path / "f.png")


def test_an_h5_file_cannot_make_us_read_other_files(tmp_path):
    UVHWC.tofile(tmp_path / "private")
    with h5py.File(tmp_path / "f.h5", "w") as file:
        file.create_dataset("LF", UVHWC.shape, "u1", external=[(str(tmp_path / "private"), 0, UVHWC.size)])
    with pytest.raises(ValueError, match="no numeric array"):
        lfr.load(tmp_path / "f.h5")


def test_a_lone_image_is_one_view_unless_told_or_lytros(tmp_path):
    pixels = np.random.default_rng(1).integers(0, 256, (42, 70, 4), np.uint8)
    for name in ("photo.tif", "IMG_01_ESLF.png"):
        Image.fromarray(pixels).save(tmp_path / name)
    colors = torch.from_numpy(pixels[..., :3]).movedim(-1, 0) / 255
    torch.testing.assert_close(lfr.load(tmp_path / "photo.tif").data, colors[None, None])
    torch.testing.assert_close(lfr.load(tmp_path / "IMG_01_ESLF.png", views=(1, 1)).center, colors[:, 7::14, 7::14])
    for arguments, message in [
        ({"layout": "mosaic"}, "--grid"),
        ({"grid": (2, 2)}, "--layout"),
        ({"layout": "mosaic", "grid": (5, 5)}, "does not divide"),
    ]:
        with pytest.raises(ValueError, match=f"photo.tif.*{message}"):
            lfr.load(tmp_path / "photo.tif", **arguments)


def test_a_photograph_is_read_upright(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (30, 20)).save(tmp_path / "phone.jpg", exif=exif)
    assert lfr.load(tmp_path / "phone.jpg").size == (30, 20)


def test_a_stack_of_pages_is_not_taken_for_its_first(tmp_path):
    page = Image.new("RGB", (8, 6))
    page.save(tmp_path / "stack.tif", save_all=True, append_images=[page])
    page.save(tmp_path / "thumbnail.tif", save_all=True, append_images=[page.resize((4, 3))])
    assert lfr.load(tmp_path / "thumbnail.tif").size == (6, 8)
    with pytest.raises(ValueError, match="stack of pages"):
        lfr.load(tmp_path / "stack.tif")


def test_raw_lytro_files_get_advice(tmp_path):
    (tmp_path / "IMG.LFR").write_bytes(b"\x89LFP")
    with pytest.raises(ValueError, match="Light Field Toolbox"):
        lfr.load(tmp_path / "IMG.LFR")


def test_basiclfsrs_h5_keeps_luma_at_both_sizes(tmp_path):
    views, path = torch.rand(2, 3, 3, 13, 17).round(), tmp_path / "SR_2x3_4x/Set/scene.h5"
    lfr.save(views, path, layout="basiclfsr")
    luma = ops.rgb_to_luma(views[..., :12, :16])
    torch.testing.assert_close(ops.rgb_to_luma(lfr.load(path).data), luma)
    torch.testing.assert_close(ops.rgb_to_luma(lfr.load(path, key="Lr_SAI_y").data), ops.resize(luma, 1 / 4))
    with h5py.File(path, "a") as file:
        del file.attrs["grid"]
    with pytest.raises(ValueError, match="--grid"):
        lfr.load(path.rename(tmp_path / "moved.h5"))
    with pytest.raises(ValueError, match="SR_2x3_4x"):
        lfr.save(views, tmp_path / "elsewhere.h5", layout="basiclfsr")


@pytest.mark.parametrize("scene", ["EPFL/lytro_crop", "HCI_new/boxes_crop"])
def test_we_generate_what_basiclfsr_generates(real_data, tmp_path, scene):
    source = lfr.load(real_data / f"basiclfsr/datasets/{scene.replace('/', '/test/')}.mat", views=(5, 5))
    theirs, ours = (root / f"SR_5x5_4x/{scene}.h5" for root in (real_data / "basiclfsr/data_for_test", tmp_path))
    lfr.save(source, ours, layout="basiclfsr")
    with h5py.File(theirs) as expected, h5py.File(ours) as written:
        for key in expected:
            np.testing.assert_allclose(written[key], expected[key], atol=2e-6)
    height, width = lfr.load(theirs).size
    assert lfr.metrics.psnr(lfr.load(theirs), source.data[..., :height, :width], luma=False) > 30


@pytest.mark.parametrize("name", WRITERS)
def test_a_weight_after_one_channel_is_dropped_too(tmp_path, name):
    WRITERS[name](tmp_path / name, LF=UVHWC[..., :2])
    torch.testing.assert_close(lfr.load(tmp_path / name).data, EXPECTED[:, :, :1])
    torch.testing.assert_close(lfr.LightField.from_array(UVHWC[..., :2], "u v h w c").data, EXPECTED[:, :, :1])


@pytest.mark.parametrize("name", ["v5.mat", "v73.mat"])
@pytest.mark.parametrize("key", [None, "scene", "scene.capture.LF", "scene/capture/LF"])
def test_a_light_field_within_a_struct(tmp_path, name, key):
    capture = {"LF": UVHWC, "disparity": np.ones((9, 11)), "camera": "Illum"}
    WRITERS[name](tmp_path / name, scene={"capture": capture, "focus": 1.0}, gain=np.ones(3))
    loaded = lfr.load(tmp_path / name, key=key)
    torch.testing.assert_close((loaded.data, loaded.disparity), (EXPECTED, torch.ones(9, 11)))


@pytest.mark.parametrize("key", ["yard", "/yard/", "yard/LF"])
def test_each_scene_of_an_h5_file_has_its_own_disparity(tmp_path, key):
    maps = {"disparity": np.zeros((9, 11)), "yard/disparity": np.ones((9, 11))}
    write_h5(tmp_path / "f.h5", **{"hall/LF": ~UVHWC, "yard/LF": UVHWC}, **maps)
    with pytest.raises(ValueError, match=r"hall/LF .* yard/LF .*--key"):
        lfr.load(tmp_path / "f.h5")
    loaded = lfr.load(tmp_path / "f.h5", key=key)
    torch.testing.assert_close((loaded.data, loaded.disparity), (EXPECTED, torch.ones(9, 11)))


@pytest.mark.parametrize("name", WRITERS)
def test_scenes_along_a_first_axis_are_taken_by_number(tmp_path, name):
    WRITERS[name](tmp_path / name, LF=np.stack([~UVHWC, UVHWC]), disparity=np.arange(2.0).repeat(99).reshape(2, 9, 11))
    for key in (None, "LF/2"):
        with pytest.raises(ValueError, match=r"2 scenes.*LF/0 to LF/1"):
            lfr.load(tmp_path / name, key=key)
    for key in ("LF/1", "1"):
        loaded = lfr.load(tmp_path / name, key=key, views=(2, 3))
        torch.testing.assert_close((loaded.data, loaded.disparity), (EXPECTED[1:3, 1:4], torch.ones(9, 11)))


@pytest.mark.parametrize("order", ["cwhvu", "hwuvc", "hwcuv", "uhvwc", "whvu", "hwuv", "nhwc", "hwcn", "nhw", "hwn"])
def test_advice_on_axes_names_the_true_order_and_only_those_that_load(tmp_path, order):
    lengths = {"u": 5, "v": 5, "n": 25, "h": 40, "w": 48, "c": 3}
    np.save(tmp_path / "f.npy", np.zeros([lengths[axis] for axis in order], np.uint8))
    with pytest.raises(ValueError, match=" ".join(order)) as error:
        lfr.load(tmp_path / "f.npy")
    for advised in str(error.value).split('"')[1::2]:
        if "n" not in advised or advised == " ".join(order):
            loaded = lfr.load(tmp_path / "f.npy", axes=advised)
            assert max(loaded.grid) <= min(loaded.size)


@pytest.mark.parametrize("estimated", [False, True])
@pytest.mark.parametrize(
    ("name", "layout"), [("v", None), ("f.h5", None), ("f.npz", None), ("f.mat", None), ("f.mat", "v7.3")]
)
def test_an_estimate_is_still_one_when_read_back(tmp_path, name, layout, estimated):
    original = lfr.LightField(EXPECTED, torch.randn(9, 11), disparity_estimated=estimated)
    lfr.save(original, tmp_path / name, layout=layout)
    loaded = lfr.load(tmp_path / name)[:, :, 1:]
    assert torch.equal(loaded.disparity, original.disparity[1:]) and (loaded.true_disparity is None) == estimated


@pytest.mark.parametrize(
    ("name", "layout"), [("v", None), ("f.h5", None), ("f.mat", None), ("f.mat", "v7.3"), ("f.tif", None)]
)
def test_a_full_disk_is_an_os_error_and_keeps_the_old_file(tmp_path, name, layout):
    resource = pytest.importorskip("resource")
    lfr.save(EXPECTED, tmp_path / name, layout=layout)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (8000, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            lfr.save(torch.rand(2, 3, 3, 64, 64), tmp_path / name, layout=layout, overwrite=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert lfr.load(tmp_path / name).grid == (4, 5) and len(list(tmp_path.iterdir())) == 1

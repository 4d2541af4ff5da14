import itertools
import shutil
import signal
import struct
import tempfile
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import lfrestore as lfr
from lfrestore.io import folder as folder_format
from lfrestore.utils.paths import staging_folder


def light_field(grid=(2, 3), channels=3, size=(5, 7)):
    return lfr.LightField(torch.rand(*grid, channels, *size), torch.randn(size))


def write_views(folder, names, mode="RGB"):
    """Each view is flat, at ten times its place in `names`."""
    for index, name in enumerate(names):
        Image.new("L", (7, 5), 10 * index % 256).convert(mode).save(folder / name)


def places(loaded):
    return (loaded.data[:, :, 0, 0, 0] * 25.5).round().int().tolist()


@given(
    grid=st.tuples(st.integers(1, 4), st.integers(1, 4)),
    channels=st.sampled_from([1, 3]),
    size=st.tuples(st.integers(1, 9), st.integers(1, 9)),
    target=st.sampled_from([("vues é 光", 8), ("views", 16), ("field 光.h5", 8)]),
)
def test_round_trips(grid, channels, size, target):
    original, (name, bits) = light_field(grid, channels, size), target
    with tempfile.TemporaryDirectory() as folder:
        lfr.save(original, Path(folder, name), bits=bits)
        loaded = lfr.load(Path(folder, name))
        assert [path.name for path in Path(folder).iterdir()] == [name]
    half_a_level = 0 if name.endswith(".h5") else 0.5 / (2**bits - 1) + 1e-7
    torch.testing.assert_close(loaded.data, original.data, atol=half_a_level, rtol=0)
    assert torch.equal(loaded.disparity, original.disparity)


def test_other_programs_read_our_views(tmp_path):
    original = light_field()
    lfr.save(original, tmp_path, bits=8)
    expected = (original.data[1, 2].movedim(0, -1) * 255).round()
    np.testing.assert_array_equal(Image.open(tmp_path / "view_02_03.png"), expected)


@pytest.mark.parametrize("name", ["views", "field.h5"])
def test_loading_the_central_views(tmp_path, name):
    lfr.save(light_field((4, 5)), tmp_path / name)
    assert torch.equal(lfr.load(tmp_path / name, views=(3, 2)).data, lfr.load(tmp_path / name).data[1:4, 1:3])
    with pytest.raises(ValueError, match="within the 4x5 grid"):
        lfr.load(tmp_path / name, views=(5, 5))


@pytest.mark.parametrize(("order", "scale"), [("<", b"-1.0"), (">", b"1.0")])
def test_pfm_rows_run_from_the_bottom_in_either_byte_order(tmp_path, order, scale):
    (tmp_path / "d.pfm").write_bytes(b"Pf\n3 2\n" + scale + b"\n" + struct.pack(f"{order}6f", 4, 5, 6, 1, 2, -3))
    assert lfr.load(tmp_path / "d.pfm").tolist() == [[1, 2, -3], [4, 5, 6]]


@pytest.mark.parametrize(
    "name",
    [
        lambda u, v: f"view_{u + 1:02}_{v + 1:02}.png",
        lambda u, v: f"View_{u}_{v}.bmp",
        lambda u, v: f"scene7_{u + 9}-{v + 8}.TIF",
        lambda u, v: f"input_Cam{3 * u + v:03}.png",
        lambda u, v: f"{3 * u + v + 5}.png",
        lambda u, v: f"view_{u - 1}_{v - 1}.png",
        lambda u, v: f"cam_x{v}_y{u}.png",
        lambda u, v: f"cam_{u}_{v}_{40 * u - 50}_{7 * v - 3}.png",
        lambda u, v: f"{'Вид' if v else 'ВИД'} {u} {v}.{'tif' if u else 'tiff'}",
        lambda u, v: f"out_{u:02}_{v:02}_-{381.5 - u:.6f}_{1103.25 + v:.6f}.png",
    ],
)
def test_naming_schemes_among_other_files(tmp_path, name):
    write_views(tmp_path, [name(u, v) for u, v in np.ndindex(3, 3)])
    write_views(tmp_path, ["center.png", "preview_1.png", *(f"depth_{index}.png" for index in range(9))])
    for junk in (".DS_Store", "Thumbs.db", f"._{name(0, 0)}"):
        (tmp_path / junk).write_bytes(b"junk")
    assert places(lfr.load(tmp_path)) == [[0, 1, 2], [3, 4, 5], [6, 7, 8]]


@pytest.mark.parametrize(("mode", "channels"), [("L", 1), ("LA", 1), ("RGBA", 3), ("P", 3)])
def test_image_modes(tmp_path, mode, channels):
    write_views(tmp_path, ["view_01_01.png", "view_01_02.png"], mode)
    loaded = lfr.load(tmp_path)
    assert (loaded.channels, places(loaded)) == (channels, [[0, 1]])


def test_a_running_index_needs_a_grid_unless_square(tmp_path):
    write_views(tmp_path, [f"{index}.png" for index in range(6)])
    with pytest.raises(ValueError, match="grid="):
        lfr.load(tmp_path)
    assert places(lfr.load(tmp_path, grid=(2, 3))) == [[0, 1, 2], [3, 4, 5]]
    (tmp_path / "5.png").rename(tmp_path / "9.png")
    assert places(lfr.load(tmp_path, grid=(2, 3))) == [[0, 1, 2], [3, 4, 5]]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ([], "holds no views"),
        (["view_1_1.png", "view_1_2.png", "view_2_2.png"], "view 2, 1 is missing"),
        (["1.png", "2.png", "4.png", "99999999999999.png"], "view 3 is missing"),
        (["view_1_1.png", "view_01_01.png"], "are the same view"),
        ([f"out_08_0{v}.png" for v in range(4)], "one line of views or a running index"),
        (["1.png", "2.png", "3.png", "4.png", "1.bmp"], "are the same view"),
        ([f"scene{n}_{i:02}.png" for n in (1, 2) for i in range(16)], "2 light fields of 16 views"),
        (["a1.png", "b1.png"], "could be the views"),
    ],
)
def test_unclear_folders_are_refused(tmp_path, names, message):
    write_views(tmp_path, names)
    with pytest.raises(ValueError, match=message):
        lfr.load(tmp_path)


def test_a_centre_preview_and_a_grey_corner_do_not_disturb(tmp_path):
    write_views(tmp_path, [f"view_{u}_{v}.png" for u, v in np.ndindex(3, 3)])
    write_views(tmp_path, ["view_1_1.jpg"])
    write_views(tmp_path, ["view_0_0.png"], "L")
    loaded = lfr.load(tmp_path)
    assert (loaded.channels, places(loaded)) == (3, [[0, 1, 2], [3, 4, 5], [6, 7, 8]])


def test_views_decodes_only_those_asked_for(tmp_path):
    lfr.save(light_field((3, 5)), tmp_path)
    (tmp_path / "view_01_01.png").write_bytes(b"junk")
    assert lfr.load(tmp_path, views=(3, 3)).grid == (3, 3)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_hci_parameters_give_the_grid(tmp_path, encoding):
    write_views(tmp_path, [f"input_Cam{index:03}.png" for index in range(6)])
    (tmp_path / "parameters.cfg").write_text("[extrinsics]\r\nnum_cams_x = 3\r\nnum_cams_y = 2\r\n", encoding)
    assert places(lfr.load(tmp_path)) == [[0, 1, 2], [3, 4, 5]]
    for index in (4, 5):  # What is left is a square.
        (tmp_path / f"input_Cam00{index}.png").unlink()
    with pytest.raises(ValueError, match="do not fill a 2x3 grid"):
        lfr.load(tmp_path)


def test_mixed_sizes_name_the_file(tmp_path):
    lfr.save(light_field(), tmp_path)
    Image.new("RGB", (7, 6)).save(tmp_path / "view_02_01.png")
    with pytest.raises(ValueError, match=r"view_02_01\.png is 6x7 RGB"):
        lfr.load(tmp_path)


@pytest.mark.parametrize("kept", [0, 0.5])
@pytest.mark.parametrize(("saved", "damaged"), [("v", "v/view_01_02.png"), ("f.h5", "f.h5"), ("d.pfm", "d.pfm")])
def test_truncated_files_are_named(tmp_path, saved, damaged, kept, capfd):
    lfr.save(light_field(), tmp_path / saved)
    content = (tmp_path / damaged).read_bytes()
    (tmp_path / damaged).write_bytes(content[: int(len(content) * kept)])
    with pytest.raises(ValueError, match=f"{Path(damaged).name} is damaged"):
        lfr.load(tmp_path / saved)
    assert "libpng" not in capfd.readouterr().err


def test_h5_version_one_stays_readable_and_later_ones_are_refused(tmp_path):
    path, data = tmp_path / "f.h5", torch.rand(2, 3, 1, 4, 5)
    with h5py.File(path, "w") as file:
        file["data"] = data.numpy()
        file.attrs["lfrestore_format_version"] = 1
    assert torch.equal(lfr.load(path).data, data)
    with h5py.File(path, "a") as file:
        file.attrs["lfrestore_format_version"] = 2
    with pytest.raises(ValueError, match="upgrade"):
        lfr.load(path)


def test_a_header_that_claims_terabytes_is_refused(tmp_path):
    with h5py.File(tmp_path / "f.h5", "w") as file:
        file.attrs["lfrestore_format_version"] = 1
        file.create_dataset("data", (99, 99, 3, 9000, 9000), "f4", chunks=True)
    with pytest.raises(MemoryError, match="views="):
        lfr.load(tmp_path / "f.h5")


@pytest.mark.parametrize("name", ["views", "field.h5", "map.pfm"])
def test_nothing_is_overwritten_unasked(tmp_path, name):
    lfr.save(light_field(), tmp_path / name)
    with pytest.raises(FileExistsError, match="overwrite"):
        lfr.save(light_field(), tmp_path / name)


def test_overwriting_a_folder_replaces_the_light_field_and_nothing_else(tmp_path):
    lfr.save(light_field((3, 3)), tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    lfr.save(torch.rand(1, 2, 1, 5, 7), tmp_path, overwrite=True)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["notes.txt", "view_01_01.png", "view_01_02.png"]


def test_views_are_not_saved_where_others_would_be_read(tmp_path):
    write_views(tmp_path, [f"input_{index}.png" for index in range(9)])
    with pytest.raises(FileExistsError, match="another light field"):
        lfr.save(light_field(), tmp_path, overwrite=True)


@pytest.mark.parametrize("existing", [False, True])
def test_an_interrupted_save_changes_nothing(tmp_path, monkeypatch, existing):
    if existing:
        lfr.save(light_field(), tmp_path / "views")
    before = {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}
    write_image = folder_format.write_image

    def interrupted(path, *rest):
        if path.name == "view_02_02.png":
            raise KeyboardInterrupt
        write_image(path, *rest)

    monkeypatch.setattr(folder_format, "write_image", interrupted)
    with pytest.raises(KeyboardInterrupt):
        lfr.save(light_field(), tmp_path / "views", overwrite=True)
    assert {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")} == before


@pytest.mark.parametrize(
    ("scene", "grid", "size"),
    [
        ("cotton", (9, 9), (512, 512)),
        ("dice", (5, 5), (593, 840)),
        ("lego_knights", (17, 17), (256, 256)),
        ("Tarot Cards S", (5, 5), (128, 128)),
    ],
)
def test_real_folders(real_data, scene, grid, size):
    loaded = lfr.load(real_data / "scenes" / scene)
    assert (loaded.grid, loaded.size, loaded.disparity is not None) == (grid, size, scene == "cotton")


def test_axes_says_that_a_folders_names_count_columns_first(tmp_path):
    write_views(tmp_path, [f"{v:03}_{u:03}.png" for u, v in np.ndindex(2, 3)])
    assert places(lfr.load(tmp_path, axes="v u h w c")) == [[0, 1, 2], [3, 4, 5]]
    assert places(lfr.load(tmp_path, axes="vuhwc", grid=(2, 3), views=(1, 3))) == [[3, 4, 5]]
    with pytest.raises(ValueError, match="for a folder"):
        lfr.load(tmp_path, axes="h w u v c")


def test_hcis_truth_outranks_a_map_saved_beside_it(tmp_path):
    lfr.save(light_field(), tmp_path)
    lfr.save(truth := torch.randn(5, 7), tmp_path / "gt_disp_lowres.pfm")
    assert torch.equal(lfr.load(tmp_path).true_disparity, truth)


def before_each_move(monkeypatch, action):
    for name in ("rename", "replace", "unlink", "rmdir"):
        real = getattr(Path, name)
        monkeypatch.setattr(Path, name, lambda *a, real=real, **k: (action(), real(*a, **k))[1])


def same(first, second):
    return torch.equal(first.data, second.data) and torch.equal(first.disparity, second.disparity)


@pytest.mark.parametrize("grid", [(1, 2), (2, 3), (3, 3)])
def test_a_kill_at_any_moment_of_an_overwrite_leaves_the_old_or_the_new(tmp_path, monkeypatch, grid):
    lfr.save(light_field(), tmp_path / "out")
    (tmp_path / "out/notes.txt").write_text("mine")
    old, copies = lfr.load(tmp_path / "out"), []
    old_files = {path.read_bytes() for path in tmp_path.glob("out/*.png")}
    with monkeypatch.context() as patch:
        before_each_move(patch, lambda: copies.append(shutil.copytree(tmp_path / "out", tmp_path / str(len(copies)))))
        lfr.save(light_field(grid), tmp_path / "out", overwrite=True)
    new = lfr.load(tmp_path / "out")
    is_new = [same(lfr.load(left), new) for left in copies]
    assert is_new == sorted(is_new) and not is_new[0] and is_new[-1]
    for left, replaced in zip(copies, is_new, strict=True):
        assert replaced or same(lfr.load(left), old)
        assert len({path.read_bytes() in old_files for path in left.glob("*.png")}) < 2  # What other programs see.
        lfr.save(old[:1, :1], left, overwrite=True)
        assert sorted(path.name for path in left.glob("[!.]*")) == ["notes.txt", "view_01_01.png"]


@pytest.mark.parametrize("moment", range(0, 18, 2))
def test_ctrl_c_at_any_moment_of_an_overwrite_leaves_a_whole_folder(tmp_path, monkeypatch, moment):
    lfr.save(light_field(), tmp_path)
    old, new, moves = lfr.load(tmp_path), light_field((3, 2)), itertools.count()
    before_each_move(monkeypatch, lambda: next(moves) == moment and signal.default_int_handler(signal.SIGINT, None))
    with pytest.raises(KeyboardInterrupt):
        lfr.save(new, tmp_path, overwrite=True)
    assert same(left := lfr.load(tmp_path), old) or torch.allclose(left.data, new.data, atol=1e-5)
    assert not list(tmp_path.glob(".*"))


def test_files_are_staged_with_the_permissions_of_any_new_folder(tmp_path):
    """On Windows, they would keep those of an owner-only folder after leaving it."""
    (tmp_path / "plain").mkdir()
    with staging_folder(tmp_path) as folder:
        assert folder.stat().st_mode == (tmp_path / "plain").stat().st_mode

import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import lfrestore as lfr
from lfrestore import LightField
from lfrestore.lightfield import as_light_field


@given(order=st.permutations(range(5)), dtype=st.sampled_from([np.uint8, np.uint16, np.float64]))
def test_from_array_in_any_axis_order(order, dtype):
    peak = 1 if dtype is np.float64 else np.iinfo(dtype).max
    array = (np.random.default_rng(0).random((2, 4, 3, 5, 6)) * peak).astype(dtype)[..., ::-1]
    light_field = LightField.from_array(array.transpose(order), " ".join("uvchw"[axis] for axis in order))
    np.testing.assert_allclose(light_field.data, array / peak, atol=1e-7)


def test_from_array_copies_and_takes_grey_without_a_channel_axis():
    tensor = torch.rand(2, 3, 4, 5)
    light_field = LightField.from_array(tensor, "u v h w")
    assert torch.equal(light_field.data[:, :, 0], tensor)
    assert light_field.data.data_ptr() != tensor.data_ptr()


@given(st.data())
def test_central_views_keep_the_centre_view(data):
    grid = data.draw(st.tuples(st.integers(1, 8), st.integers(1, 8)))
    views = data.draw(st.tuples(st.integers(1, grid[0]), st.integers(1, grid[1])))
    light_field = LightField(torch.rand(*grid, 1, 2, 3))
    assert light_field.central(views).grid == views
    assert torch.equal(light_field.central(views).center, light_field.center)


@pytest.mark.parametrize(
    ("array", "axes", "message"),
    [
        (np.full((2, 3, 4, 5), 200.0), "u v h w", r"in \[0, 1\]"),
        (np.full((2, 3, 4, 5), np.nan), "u v h w", "NaN"),
        (np.ones((2, 3, 4, 5), np.int64), "u v h w", "range of torch.int64"),
        (np.ones((2, 3, 4, 5)), "u v h w c", "axes must name"),
        (np.ones((2, 3, 4, 5, 3)), "u v c h w", "1 or 3 channels"),
    ],
)
def test_unclear_arrays_are_refused(array, axes, message):
    with pytest.raises(ValueError, match=message):
        LightField.from_array(array, axes)


def test_importing_loads_no_heavy_library():
    program = """
import sys, lfrestore, lfrestore.cli
assert "torch" not in sys.modules
lfrestore.ops, lfrestore.restore, lfrestore.create_model("oht_t")
print(sorted({"triton", "cv2", "h5py", "timm", "scipy"} & sys.modules.keys()))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[]"


def picks(length):
    return st.integers(-length, length - 1) | st.slices(length).filter(lambda cut: range(length)[cut])


@given(st.tuples(*map(picks, (3, 4, 5, 7))))
def test_slicing_is_numpys_with_every_axis_kept(index):
    light_field = LightField(torch.rand(3, 4, 3, 5, 7))
    expected = light_field.numpy("u v h w c")
    for axis, part in enumerate(index):
        expected = expected.take(np.atleast_1d(np.arange(expected.shape[axis])[part]), axis)
    assert np.array_equal(light_field[index].numpy("u v h w c"), expected)


def test_a_slices_disparity_still_lines_up_its_views_or_is_dropped():
    texture, cut = torch.rand(1, 70, 80), np.s_[4:-4, 4:-4]
    views = [[texture.roll((-2 * u, -2 * v), (1, 2)) for v in range(-3, 4)] for u in range(-2, 3)]
    light_field = LightField(torch.stack([torch.stack(row) for row in views]), torch.full((70, 80), 2.0))
    for index in np.s_[1:4, 1:6], np.s_[::-1, ::-1], np.s_[::2, 1::2], np.s_[..., ::2, ::2], np.s_[2, ::-1]:
        part = light_field[index]
        warped = lfr.ops.warp_to_center(part.data[None], part.disparity[None])[0]
        assert (warped - part.center)[..., *cut][..., *cut].abs().max() < 1e-4
    assert [light_field[index].disparity for index in (np.s_[:3], np.s_[::-1], np.s_[..., ::2])] == [None] * 3


@pytest.mark.parametrize(
    ("index", "error"), [(3, IndexError), (np.s_[:, 9:], IndexError), ((0,) * 5, IndexError), ([0, 1], TypeError)]
)
def test_bad_indices(index, error):
    with pytest.raises(error):
        LightField(torch.rand(3, 4, 1, 5, 7))[index]


def test_to_moves_the_disparity_too():
    moved = LightField(torch.rand(3, 4, 1, 5, 7), torch.rand(5, 7)).to("meta")
    assert moved.data.is_meta and moved.disparity.is_meta


def test_arrays_and_tensors_stand_for_light_fields(tmp_path):
    light_field = LightField(torch.randint(256, (2, 3, 3, 24, 40)) / 255)
    pixels = (255 * light_field.numpy("u v h w c")).round().astype(np.uint8)
    for same in pixels, np.asarray(light_field), light_field.data.double(), light_field.data[None]:
        assert torch.equal(lfr.restore(same, "unchanged").data, light_field.data)
        assert lfr.survey(same).bright_grid == (2, 3)
        lfr.save(same, tmp_path / "same.h5", overwrite=True)
        assert torch.equal(lfr.load(tmp_path / "same.h5").data, light_field.data)
    assert lfr.metrics.psnr(pixels, light_field) == torch.inf
    with pytest.raises(ValueError, match="from_array"):
        lfr.restore(np.zeros((24, 40, 2, 5, 3), np.uint8), "unchanged")


@pytest.mark.parametrize("convert", [torch.clone, torch.Tensor.double, torch.Tensor.numpy])
def test_type_and_container_do_not_change_how_axes_and_values_are_read(convert):
    views = torch.rand(3, 3, 3, 40, 50)
    assert torch.equal(as_light_field(convert(views)).data, views)
    with pytest.raises(ValueError, match="order of axes"):
        as_light_field(convert(views.permute(3, 4, 0, 1, 2)))
    with pytest.raises(ValueError, match=r"in \[0, 1\]"):
        as_light_field(convert(255 * views))


@pytest.mark.parametrize("size", [16, 96])
def test_scale_is_judged_by_most_values(size):
    clean = torch.rand(2, 3, 3, size, size)
    hot, sparse = clean.clone(), clean * 255 * (torch.rand_like(clean) < 0.05)
    hot[0, 0, 0, 0, 0] = 900
    for fine in (clean + torch.randn_like(clean) * 0.6, torch.randn_like(clean) * 0.4, hot, clean * 0):
        assert torch.equal(LightField.from_array(fine).data, fine)
    for wrong in (clean * 255, clean * 2 - 1, sparse, sparse + 1e-3):
        with pytest.raises(ValueError, match=r"in \[0, 1\]"):
            LightField.from_array(wrong)

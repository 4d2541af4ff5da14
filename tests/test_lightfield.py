import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from lfrestore import LightField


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

import numpy as np
import pytest
import torch

from lfrestore.viz.maps import colorize, save_map


def test_default_limits_ignore_strays_and_holes_are_black():
    values = torch.linspace(0, 1, 600).view(20, 30)
    values[0, :3] = torch.tensor([torch.nan, -torch.inf, 1000])
    image = colorize(values, "gray")
    assert image[:, 0, :2].eq(0).all() and image[0, 10, 0] == pytest.approx(0.5, abs=0.02)
    assert colorize(torch.full((2, 3), 5.0)).isfinite().all()


def test_a_file_is_replaced_only_on_request(tmp_path):
    save_map(torch.zeros(2, 3), path := tmp_path / "map.npy")
    with pytest.raises(FileExistsError):
        save_map(torch.ones(2, 3), path)
    assert not np.load(path).any()
    save_map(torch.ones(2, 3), path, overwrite=True)
    assert np.load(path).all()

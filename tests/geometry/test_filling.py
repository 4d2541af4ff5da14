import pytest
import torch

from lfrestore.geometry.filling import fill_disparity


@pytest.mark.parametrize("scale", [1, 7])
def test_a_hole_in_a_slanted_plane_is_filled_by_that_plane(scale):
    height, width = 60 * scale + 1, 80 * scale + 1
    plane = torch.linspace(-1, 1, height)[:, None] + torch.linspace(0, 0.5, width)
    hole = slice(15 * scale, 45 * scale), slice(20 * scale, 65 * scale)
    disparity, confidence = plane.clone(), torch.ones_like(plane)
    disparity[hole], confidence[hole] = 4 * torch.randn_like(plane[hole]), 0.05
    filled = fill_disparity(disparity, confidence, torch.full((3, height, width), 0.5))
    assert (filled - plane).abs().mean() < 0.01
    inside = filled[hole][3:-3, 3:-3] - plane[hole][3:-3, 3:-3]
    assert inside.abs().max() < 0.03
    assert torch.equal(filled[:4], disparity[:4])


def test_a_blank_wall_takes_nothing_from_the_object_in_front_of_it():
    disparity, confidence, image = torch.full((60, 90), -1.0), torch.ones(60, 90), torch.full((1, 60, 90), 0.3)
    disparity[:, 60:], image[..., 60:] = 2, 0.8
    disparity[:, 20:60], confidence[:, 20:60] = 5, 0
    assert (fill_disparity(disparity, confidence, image)[:, 24:56] + 1).abs().max() < 0.05


def test_two_surfaces_meet_in_a_step_at_a_faint_edge():
    truth, confidence, image = torch.zeros(30, 60), torch.ones(30, 60), torch.full((1, 30, 60), 0.3)
    truth[:, 27:], image[..., 27:], confidence[:, 20:40] = 2, 0.325, 0
    filled = fill_disparity(truth.where(confidence > 0, -3), confidence, image)
    assert (filled - truth)[:, [23, 24, 30, 34]].abs().max() < 0.3


def test_an_unsure_outline_stays_sharp():
    disparity, confidence = torch.zeros(30, 40), torch.ones(30, 40)
    disparity[:, 20:], confidence[:, 19:21] = 3, 0.2
    assert torch.equal(fill_disparity(disparity, confidence, torch.zeros(3, 30, 40)), disparity)


@pytest.mark.parametrize("size", [(1, 1), (1, 9), (12, 7)])
def test_a_map_with_nothing_sure_is_left_alone(size):
    disparity = torch.rand(size)
    assert torch.equal(fill_disparity(disparity, torch.zeros(size), torch.rand(3, *size)), disparity)

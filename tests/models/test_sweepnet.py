import pytest
import torch

import lfrestore as lfr
from lfrestore.data import SyntheticDataset
from lfrestore.models.sweepnet import network, sectors


def waves(grid, disparity, size=(40, 48)):
    """(1, U, V, H, W): a plane with a pattern that is known between the pixels too."""
    down, across = (disparity * (torch.arange(count) - count // 2) for count in grid)
    ys = torch.arange(size[0])[:, None] + down[:, None, None, None]
    xs = torch.arange(size[1]) + across[:, None, None]
    return (0.5 + 0.2 * (0.7 * ys + 0.3 * xs).sin() + 0.2 * (0.2 * ys - 0.6 * xs).cos())[None]


@pytest.mark.parametrize("count", range(1, 10))
def test_bands_hold_every_view_and_none_is_empty(count):
    bands = sectors.bands(count)
    assert all(bands) and set().union(*bands) == set(range(count)) and count // 2 in bands[1]


@pytest.mark.parametrize("grid", [(1, 2), (4, 3), (9, 6)])
@pytest.mark.parametrize("at_once", [1, 2**20])
def test_the_sweep_equals_means_of_exactly_shifted_views(grid, at_once, monkeypatch):
    monkeypatch.setitem(sectors._VALUES_AT_ONCE, "cpu", at_once)
    candidates = [-0.25, 0.6, 1.0]
    found = sectors.swept_differences(waves(grid, 0.6), torch.tensor([candidates]))
    for candidate, differences in zip(candidates, found, strict=True):
        views = waves(grid, 0.6 - candidate)[0]
        means = [
            views[list(u)][:, list(v)].mean((0, 1)) for u in sectors.bands(grid[0]) for v in sectors.bands(grid[1])
        ]
        expected = torch.stack(means) - views[grid[0] // 2, grid[1] // 2]
        torch.testing.assert_close(differences[:, 8:-8, 8:-8], expected[:, 8:-8, 8:-8], atol=3e-3, rtol=0)


def test_noise_favours_no_candidate():
    """Bilinear interpolation would take a third off the noise at half a pixel."""
    noise = torch.randn(1, 3, 2, 96, 104, generator=torch.Generator().manual_seed(0))
    spreads = sectors.swept_differences(noise, torch.tensor([[0, 0.25, 0.5, 1]])).std((1, 2, 3))
    assert spreads.max() < 1.02 * spreads.min()


@pytest.mark.parametrize(("grid", "limits"), [((5, 3), (-4, 4)), ((9, 14), (-20.1, 14)), ((1, 2), (0.1, 0.2))])
def test_passes_cover_the_range_and_bound_the_memory(grid, limits):
    passes, step = network._passes(grid, limits), network._step(grid)
    tried = sorted(set().union(*passes))
    assert tried == list(range(tried[0], tried[-1] + 1)) and max(map(len, passes)) <= network._MOST_CANDIDATES
    assert tried[0] * step < limits[0] and tried[-1] * step > limits[1]


@pytest.mark.parametrize("limits", [(1, 1), (2, -2), (0, float("nan")), (-1e9, 0)])
def test_a_range_that_cannot_be_searched_is_refused(limits):
    with pytest.raises(ValueError, match="expected a range"):
        lfr.models.SweepNet(*limits)


def test_its_own_loss_reaches_every_weight_and_falls():
    dataset = SyntheticDataset(patch=16, task="disparity", color="rgb", views=(3, 5), textures=1, seed=0)
    batch, model = tuple(x[None] for x in dataset[0]), lfr.create_model("sweepnet")
    optimizer, losses = torch.optim.Adam(model.parameters(), 2e-3), []
    for _ in range(12):
        optimizer.zero_grad()
        losses.append(sum(model.training_loss(batch).values()))
        losses[-1].backward()
        optimizer.step()
    assert all(weight.grad is not None for weight in model.parameters())
    assert min(losses[-4:]) < 0.9 * losses[0]

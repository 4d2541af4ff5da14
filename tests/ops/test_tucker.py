import numpy as np
import pytest
import tensorly.decomposition
import torch
from hypothesis import given
from hypothesis import strategies as st

import lfrestore as lfr
from lfrestore import ops
from lfrestore.losses import TuckerGeometryLoss, epi_gradient_loss
from lfrestore.losses.geometry import match_blocks

BOTH = pytest.mark.parametrize("factors", ["shared", "separate"])


@given(shape=st.tuples(*[st.integers(4, 9)] * 3), ranks=st.tuples(*[st.integers(1, 4)] * 3))
def test_cores_are_tensorlys_up_to_signs(shape, ranks):
    x = torch.randn(3, *shape, dtype=torch.float64)
    for tensor, core, *ours in zip(x, ops.tucker_core(x, ranks), *ops.tucker_factors(x, ranks), strict=True):
        expected, theirs = tensorly.decomposition.tucker(tensor.numpy(), list(ranks), n_iter_max=0)
        signs = [np.sign((a.numpy() * b).sum(0)) for a, b in zip(ours, theirs, strict=True)]
        np.testing.assert_allclose(core, np.einsum("ijk,i,j,k->ijk", expected, *signs), atol=1e-8)


def test_a_core_of_full_rank_keeps_the_norm():
    x = torch.randn(2, 3, 5, 4)
    core = ops.tucker_core(x, (9, 9, 9))
    assert core.shape == x.shape
    torch.testing.assert_close(core.norm(), x.norm())


@BOTH
def test_zero_for_equal_inputs_and_more_when_views_are_shuffled(factors):
    views = lfr.data.render_scenes(2, (3, 4), (35, 42), settings=lfr.data.SceneSettings(disparity=(3, 3))).views
    shuffled = views.flatten(1, 2)[:, torch.randperm(12)].view_as(views)
    loss = TuckerGeometryLoss(factors=factors)
    assert loss(views, views) == 0 and epi_gradient_loss(views, views) == 0
    assert loss(shuffled, views) > 3 * loss(views + 0.002 * torch.randn_like(views), views)
    torch.testing.assert_close(loss(shuffled, views, alpha_bar=0.5), loss(shuffled, views) / 4)


@BOTH
def test_gradcheck(factors):
    output, target = torch.rand(2, 1, 2, 3, 3, 4, 6, dtype=torch.float64)
    loss = TuckerGeometryLoss(block=2, group=3, ranks=(3, 2, 2), factors=factors)
    assert torch.autograd.gradcheck(lambda x: loss(x, target), output.requires_grad_())


@BOTH
@pytest.mark.parametrize("kind", ["black", "flat", "repeated"])
def test_gradients_are_finite_where_singular_values_meet(factors, kind):
    patch = {"black": torch.zeros(3, 8, 8), "flat": torch.full((3, 8, 8), 0.4), "repeated": torch.rand(3, 8, 8)}[kind]
    degenerate = patch.repeat(1, 2, 3, 1, 3, 4)
    for target in (degenerate, torch.rand_like(degenerate)):
        output = degenerate.clone().requires_grad_()
        TuckerGeometryLoss(factors=factors)(output, target).backward()
        assert output.grad.abs().max() < 10


def test_like_blocks_are_grouped_once_each_and_within_their_scene():
    kinds = torch.stack([torch.randperm(24) % 3 for _ in range(2)])
    members = match_blocks(kinds[..., None] + 0.01 * torch.randn(2, 24, 5), 8)
    assert sorted(members.flatten().tolist()) == list(range(48))
    assert all(len(group.unique()) == 1 for group in (kinds + torch.tensor([[0], [3]])).flatten()[members])
    assert match_blocks(torch.zeros(1, 100, 5), 8).shape == (7, 16)

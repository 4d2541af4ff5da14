import copy
from itertools import islice

import pytest
import torch
from timm.optim import create_optimizer_v2

import lfrestore as lfr
from lfrestore import ops
from lfrestore.data.masking import drop_views
from lfrestore.data.synthetic.pool import ScenePool
from lfrestore.data.synthetic.renderer import Scenes
from lfrestore.training.distributed import DistributedContext
from lfrestore.training.loader import BatchLoader
from lfrestore.training.muon import step_matrices_in_batches
from lfrestore.training.recipe import Recipe
from lfrestore.utils.random import BatchRandom

CPU = torch.device("cpu")


def test_a_pool_holds_the_newest_scenes_and_renders_each_once():
    rendered = []

    def render(first, count):
        rendered.extend(range(first, first + count))
        numbers = torch.arange(first, first + count).float().view(-1, 1, 1, 1, 1).expand(-1, 2, 3, 4, 5)
        return Scenes(numbers[:, :, :, None], numbers)

    pool = ScenePool(render, size=64, rate=0.5)
    for step in (0, 1, 40, 100):
        drawn = pool.draw(step, BatchRandom(step, 500, CPU), symmetry=0).views[:, 0, 0, 0, 0, 0]
        assert (drawn.min(), drawn.max()) == (step // 2, step // 2 + 63)
    assert rendered == list(range(114))


@pytest.mark.parametrize("task", ["super_resolution", "disparity"])
def test_pooled_batches_follow_from_the_step_alone(task, tmp_path):
    recipe = Recipe(batch=2, patch=8, textures=2, grids={"3x3": 1, "2x3": 1}, pool=6, reuse=2, missing_views=0.5)

    def batches(first):
        loader = BatchLoader(recipe, lfr.ModelSpec(task, scale=1), DistributedContext(CPU), tmp_path)
        return list(islice(loader.steps(first), 10 - first))

    torch.testing.assert_close(batches(7), batches(0)[7:], atol=0, rtol=0)


def test_a_pooled_scene_keeps_its_disparity_under_every_flip(tmp_path):
    settings = lfr.data.SceneSettings(layers=1, disparity=(2, 2))
    recipe = Recipe(batch=4, patch=32, textures=2, grids={"2x2": 1}, pool=4, scenes=settings)
    loader = BatchLoader(recipe, lfr.ModelSpec("disparity", scale=1), DistributedContext(CPU), tmp_path)
    for ((views, disparity),) in islice(loader.steps(0), 12):
        right, wrong = (
            ops.warp_to_center(views, d)[..., 4:-4, 4:-4].std((1, 2)).mean() for d in (disparity, -disparity)
        )
        assert right < wrong / 2


def test_dropped_views_are_black_in_input_and_target_and_the_centre_stays():
    batch = torch.ones(400, 5, 4, 1, 2, 3), torch.ones(400, 5, 4, 1, 4, 6)
    views, target = (x.mean((3, 4, 5)) for x in drop_views(batch, BatchRandom(0, 400, CPU), share=0.5))
    assert torch.equal(views, target)
    assert views[:, 2, 2].all()
    assert 0.4 < views.all((1, 2)).float().mean() < 0.7
    assert {(int(x.any(1).sum()), int(x.any(0).sum())) for x in views} >= {(1, 1), (2, 2), (3, 3), (1, 4), (5, 1)}


def test_muon_in_batches_takes_timms_steps():
    start = lfr.create_model("epifold", channels=4, hidden=8, shared=8, folds=3)
    results = []
    for batched in (False, True):
        model, generator = copy.deepcopy(start), torch.Generator().manual_seed(0)
        optimizer = create_optimizer_v2(model, "nmuon", 0.01, 0.5)
        if batched:
            optimizer.register_step_pre_hook(step_matrices_in_batches)
        for _ in range(4):
            for weight in model.parameters():
                weight.grad = torch.randn(weight.shape, generator=generator)
            optimizer.step()
        results.append([after - before for after, before in zip(model.parameters(), start.parameters(), strict=True)])
    for plain, batched in zip(*results, strict=True):
        assert (batched - plain).norm() < 0.03 * plain.norm()  # timm orthogonalises in bf16.

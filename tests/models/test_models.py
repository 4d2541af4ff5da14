import pytest
import torch
import torch.nn.functional as F
from torch.utils._python_dispatch import TorchDispatchMode

import lfrestore as lfr
from lfrestore import metrics, ops
from lfrestore.data import SceneSettings, render_scenes
from lfrestore.geometry import plane_sweep
from lfrestore.models.oht.attentions import TransposedAttention
from lfrestore.models.oht.layers import MixLayer
from lfrestore.ops import Reconstructor
from lfrestore.registry import models as registry
from lfrestore.registry.metadata import spec_of
from lfrestore.utils.devices import autocast
from lfrestore.weights import SHIPPED_FOLDER, read_record

BUILT_IN = sorted(set(lfr.list_models()) & registry._built_in - {"geodiff_lf"})  # test_geodiff.py gives it a backbone.
SHIPPED = sorted(SHIPPED_FOLDER.glob("oht*.safetensors"))
WAITING = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def count(model):
    return sum(weight.numel() for weight in model.parameters())


def assert_every_weight_learns(model, x):
    model(x).square().sum().backward()
    assert [name for name, weight in model.named_parameters() if not weight.grad.abs().sum() > 0] == []


@pytest.mark.parametrize("name", BUILT_IN)
def test_every_registered_model_keeps_its_contract(name):
    model = lfr.create_model(name)
    spec = spec_of(model)
    x = torch.rand(2, *(spec.grid or (2, 3)), 3 if spec.color == "rgb" else 1, 7, 9)
    with torch.no_grad():
        y = model.eval()(x)
        assert y.shape == spec.get_task().output_shape(x.shape, spec.scale)
        torch.testing.assert_close(model(x[1:]), y[1:], atol=1e-4, rtol=0)
    if count(model) and not hasattr(model, "denoiser"):  # Its last layers start at zero.
        assert_every_weight_learns(model.train(), x)


@pytest.mark.parametrize(
    ("name", "at_x2", "at_x4"),
    [("oht_t", 1_261_584, 1_289_232), ("oht_s", 1_716_904, 1_754_536), ("oht_b", 2_242_240, 2_291_392)],
)
def test_oht_parameter_counts(name, at_x2, at_x4):
    assert [count(lfr.create_model(name, scale=scale)) for scale in (2, 4)] == [at_x2, at_x4]


def test_oacc_has_the_parameter_count_of_the_authors_network():
    assert count(lfr.create_model("oacc", width="published", grid=(9, 9))) == 5_017_980


@pytest.mark.parametrize(
    "ablation",
    [{"mix": mix} for mix in ("none", "add", "conv2d")]
    + [{"sasep": sasep} for sasep in ("conv3d", "no_spatial", "no_angular")]
    + [{"feed_forward": "ffn"}],
    ids=str,
)
def test_ablations_train_and_keep_the_parameter_count(ablation):
    model = lfr.create_model("oht_t", **ablation)
    assert count(model) == pytest.approx(1_289_232, abs=9 * 48**2 + 9 * 48)
    assert count(lfr.create_model("oht_t", match_parameters=False, **ablation)) < 1_289_232
    assert_every_weight_learns(model, torch.rand(1, 2, 3, 1, 5, 6))


@pytest.mark.parametrize("scale", [1, 2, 3])
def test_reconstructor_is_pixel_shuffle_and_a_convolution(scale):
    layer, x = Reconstructor(5, scale).double(), torch.randn(2, 2, 3, 5, 4, 7, dtype=torch.float64)
    in_shuffle_order = layer.expansion.weight.view(scale**2, 5, 5, 1, 1).transpose(0, 1).flatten(0, 1)
    hidden = F.leaky_relu(F.pixel_shuffle(F.conv2d(x.flatten(0, 2), in_shuffle_order), scale), 0.2)
    torch.testing.assert_close(layer(x).flatten(0, 2), layer.output(hidden))


def test_mix_layer_is_conv3d_over_flattened_views():
    layer, features, maps = MixLayer(3, "conv3d"), torch.randn(2, 2, 3, 3, 4, 5), torch.rand(2, 2, 3, 1, 4, 5)
    y = torch.cat([features, layer.extractor(maps)], 3).flatten(1, 2).transpose(1, 2)
    for index, conv in enumerate(layer.stack.convs):
        y = F.conv3d(F.leaky_relu(y, 0.2) if index else y, conv.weight, padding=1)
    torch.testing.assert_close(layer(features, maps), features + y.transpose(1, 2).view_as(features))


def test_training_leaves_ohts_disparity_model_alone():
    model = lfr.create_model("oht_t").train().requires_grad_()
    before = {key: value.clone() for key, value in model.disparity.state_dict().items()}
    x = torch.rand(2, 5, 5, 1, 6, 7, requires_grad=True)
    model(x).sum().backward()
    torch.testing.assert_close(model.disparity.state_dict(), before, atol=0, rtol=0)
    assert not model.occlusion_maps(x).requires_grad


def test_oht_on_the_kernels_equals_its_definition():
    pytest.importorskip("triton")
    model = lfr.models.OHT(4, 2, disparity=lfr.create_model("plane_sweep", min_disparity=-1, max_disparity=1))
    model.blocks = model.blocks[:2]  # One for each direction; the rest repeat them.
    torch.nn.init.normal_(model.reconstructor.output.weight)
    x = torch.rand(1, 2, 3, 1, 4, 5, device=DEVICE)
    results = []
    for backend in ("torch", "triton"):
        with ops.backend(backend), autocast("fp32", x.device):
            y = model.to(DEVICE)(x)
            results.append([y, *torch.autograd.grad(y.square().sum(), [*model.parameters()])])
    for plain, fused in zip(*results, strict=True):
        assert (fused - plain).norm() < 1e-3 * plain.norm()


def test_oht_compiles_as_one_graph():
    model, x = lfr.create_model("oht_t", pretrained=True).to(DEVICE), torch.rand(1, 5, 6, 1, 6, 7, device=DEVICE)
    model.blocks = model.blocks[:2]  # One for each direction; the rest repeat them.
    with torch.no_grad():
        torch.testing.assert_close(torch.compile(model, fullgraph=True, backend="eager")(x), model(x))


@pytest.mark.parametrize("attention", ["channel", "restormer", "lft", "epit"])
def test_other_attentions_train_and_are_stored(attention, tmp_path):
    model, x = lfr.create_model("oht_t", attention=attention, disparity=None), torch.rand(2, 2, 3, 1, 5, 6)
    assert count(model) == pytest.approx(1_289_232, rel=0.1)
    assert_every_weight_learns(model, x)
    lfr.save_model(model, tmp_path / "w.safetensors")
    with torch.no_grad():
        torch.testing.assert_close(lfr.load_model(tmp_path / "w.safetensors")(x[1:]), model(x)[1:])
        torch.testing.assert_close(torch.autocast("cpu")(model)(x), model(x), atol=0.05, rtol=0)
    with pytest.raises(ValueError, match="no weights ship"):
        lfr.create_model("oht_t", attention=attention, pretrained=True)


def test_restormers_attention_is_that_of_normalised_channels():
    layer, x = TransposedAttention(6, 2).double(), torch.randn(1, 2, 3, 6, 4, 5, dtype=torch.float64)
    normalised = F.layer_norm(x.flatten(0, 2).movedim(1, -1), [6]).movedim(-1, 1)
    query, key, value = (
        layer.depthwise(F.conv2d(normalised, layer.query_key_value.weight)).view(6, 3, 2, 3, 20).unbind(1)
    )
    mixed = F.scaled_dot_product_attention(F.normalize(query, dim=-1), F.normalize(key, dim=-1), value, scale=1)
    torch.testing.assert_close(layer(x), x + F.conv2d(mixed.reshape(6, 6, 4, 5), layer.output.weight).view_as(x))


def test_oht_training_never_waits_for_the_device():
    """What a CUDA graph cannot capture: reading a value, a shape that depends on values, a tensor made from a list."""
    seen = set()

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            if func is torch.ops.aten.lift_fresh.default or WAITING & set(func.tags):
                seen.add(str(func))
            return func(*args, **(kwargs or {}))

    model = lfr.models.OHT(4, 2).train()
    for grid in ((5, 6), (2, 3), (1, 1)):
        x = torch.rand(2, *grid, 1, 6, 7)
        with Watch(), torch.autocast("cpu"):
            model(x).sum().backward()
    assert seen == set()


def flat_scene(grid, disparity, size=(48, 56)):
    """One textured plane facing the camera."""
    picture = render_scenes(1, (1, 1), (size[0] + 64, size[1] + 64), seed=3, luma=True).views
    picture = (picture + 0.1 * torch.randn_like(picture)).clamp(0, 1).expand(1, *grid, -1, -1, -1)
    return ops.warp_to_center(picture, torch.full((1, *picture.shape[-2:]), -disparity))[..., 32:-32, 32:-32]


@pytest.mark.parametrize(("grid", "disparity"), [((5, 5), 6.3), ((1, 2), -2.0), ((4, 1), 1.4), ((3, 11), -0.6)])
def test_plane_sweep_on_any_grid(grid, disparity):
    estimate = lfr.create_model("plane_sweep")(flat_scene(grid, disparity))
    assert metrics.badpix(estimate, torch.full_like(estimate, disparity), 0.1) < 5


def test_plane_sweep_in_any_range_and_in_any_chunks(monkeypatch):
    model, x = lfr.create_model("plane_sweep", min_disparity=9, max_disparity=14), flat_scene((3, 3), 11.2)
    at_once = model(x)
    assert at_once.median() == pytest.approx(11.2, abs=0.1)
    for candidates in (1, 3):
        monkeypatch.setitem(plane_sweep._SAMPLES_AT_ONCE, "cpu", candidates * 3 * 48 * 56)
        torch.testing.assert_close(model(x), at_once, atol=1e-3, rtol=0)


def test_plane_sweep_answers_zero_on_blank_views():
    assert lfr.create_model("plane_sweep")(torch.full((1, 3, 4, 1, 9, 11), 0.7)).abs().max() < 0.05


def test_ohts_maps_hold_beyond_its_disparity_models_range():
    model, x = lfr.create_model("oht_t"), flat_scene((5, 5), 7.0)
    inner = ..., slice(16, -16), slice(16, -16)
    assert ops.occlusion_maps(x, model.disparity(x))[inner].mean() < 0.95
    assert model.occlusion_maps(x)[inner].mean() > 0.98


@pytest.mark.parametrize(("name", "views", "worst"), [("plane_sweep", (9, 9), 5), ("oacc", (5, 5), 1.3)])
def test_disparity_of_cotton(real_data, name, views, worst):
    cotton = lfr.load(real_data / "scenes/cotton", views=views)[..., 64:288, 96:352]  # Near and far, with outlines.
    assert metrics.badpix(lfr.restore(cotton, name).disparity, cotton.disparity) < worst


@pytest.mark.parametrize(("grid", "gain"), [((5, 5), 3), ((3, 7), 3), ((2, 2), 2), ((1, 1), 1)])
@pytest.mark.parametrize("path", SHIPPED, ids=lambda path: path.stem)
def test_shipped_oht_beats_bicubic_on_unseen_scenes(path, grid, gain):
    scale = read_record(path).arguments["scale"]
    settings = SceneSettings(layers=5)
    truth = render_scenes(1, grid, (24 * scale, 32 * scale), seed=987654321, settings=settings).views[0]
    small = ops.resize(truth, 1 / scale)
    bicubic = lfr.restore(small, lfr.create_model("bicubic", scale=scale))
    assert metrics.psnr(lfr.restore(small, lfr.load_model(path)), truth) > metrics.psnr(bicubic, truth) + gain

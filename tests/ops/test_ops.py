"""The plain definitions against outside oracles and their mathematical properties."""

import itertools
import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage, special
from skimage import color

import lfrestore as lfr
from lfrestore import ops

sides = st.integers(1, 6)
shapes = st.tuples(st.integers(1, 2), sides, sides, st.integers(1, 3), sides, sides)


def random(*shape):
    return torch.rand(shape, dtype=torch.float64)


@pytest.mark.parametrize("plane", ["".join(axes) for n in (1, 2, 3) for axes in itertools.permutations("uvhw", n)])
def test_plane_conv_is_scipys_correlation(plane):
    x, weight, bias = random(1, 3, 4, 2, 5, 6), random(3, 2, *(3, 5, 1)[: len(plane)]) - 0.5, random(3)
    residual = random(1, 3, 4, 3, 5, 6)
    y = ops.plane_conv(x, weight, plane, bias, activation="leaky_relu", negative_slope=0.3, residual=residual)
    axes = ["uvhw".index(axis) for axis in plane]
    for out in range(3):
        kernels = [
            np.moveaxis(k.reshape(*k.shape, *[1] * (4 - k.ndim)), range(k.ndim), axes) for k in weight[out].numpy()
        ]
        total = sum(ndimage.correlate(x[0, :, :, c].numpy(), kernels[c], mode="constant") for c in range(2))
        total = total + bias[out].item()
        expected = np.where(total > 0, total, 0.3 * total) + residual[0, :, :, out].numpy()
        np.testing.assert_allclose(y[0, :, :, out], expected, atol=1e-12)
    assert y.flatten(0, 2).is_contiguous(memory_format=torch.channels_last)


def test_dilated_plane_conv_is_conv2d_on_epis():
    x, weight = random(2, 3, 4, 2, 5, 9), random(3, 2, 3, 3)
    expected = F.conv2d(ops.to_epi(x, "vw"), weight, padding=(1, 3), dilation=(1, 3))
    torch.testing.assert_close(ops.to_epi(ops.plane_conv(x, weight, "vw", dilation=(1, 3)), "vw"), expected)


@pytest.mark.parametrize("views", [1, 2, 3, 4])
@pytest.mark.parametrize("taps", [3, 5])
def test_bfloat16_weight_gradient_on_a_short_axis(views, taps):
    x, weight = random(2, 2, views, 48, 4, 16), random(48, 48, taps, 3).requires_grad_()
    exact, rounded = (torch.autograd.grad(ops.plane_conv(t, weight, "vw").sum(), weight)[0] for t in (x, x.bfloat16()))
    assert (rounded - exact).norm() < 0.02 * exact.norm()


def test_angular_self_attention_follows_the_equations():
    x, value, output = random(2, 2, 3, 4, 5, 7) * random(2, 2, 3, 4, 1, 1) * 6, random(4, 4), random(4, 4)
    views = x.flatten(1, 2).numpy()
    means = views.mean((-2, -1))
    attention = special.softmax(np.einsum("bic,bjc->bij", means, means) / 2, -1)
    values = np.einsum("dc,bjchw->bjdhw", value, views)
    expected = views + np.einsum("ed,bij,bjdhw->biehw", output, attention, values)
    np.testing.assert_allclose(ops.angular_self_attention(x, value, output).flatten(1, 2), expected, atol=1e-12)


def reach(layer):
    """How many positions along U, V, H and W one input value affects."""
    x = random(1, 9, 11, 2, 13, 15)
    nudged = x.clone()
    nudged[0, 4, 5, :, 6, 7] += 1
    changed = ((layer.double()(nudged) - layer(x)).abs() > 1e-14)[0].any(2)
    return [len(indices.unique()) for indices in changed.nonzero().T]


def test_layers_reach_along_their_own_axes():
    assert reach(ops.SASepConv(2, "u")) == [3, 1, 7, 7]
    assert reach(ops.SASepConv(2, "v")) == [1, 3, 7, 7]
    assert reach(ops.ConvFeedForward(2, "uh")) == [7, 1, 7, 1]
    assert reach(ops.ConvFeedForward(2, "vw")) == [1, 7, 1, 7]


@pytest.mark.parametrize(("padding", "mode"), [("border", "nearest"), ("zeros", "grid-constant")])
@given(shape=shapes)
def test_warping_is_scipys_interpolation(padding, mode, shape):
    batch, rows, columns, _, height, width = shape
    x, disparity = random(*shape), 4 * random(batch, height, width) - 2
    warped = ops.warp_to_center(x, disparity, padding)
    ys, xs = np.mgrid[:height, :width]
    for b, u, v, c in np.ndindex(shape[:4]):
        d = disparity[b].numpy()
        places = [ys - d * (u - rows // 2), xs - d * (v - columns // 2)]
        expected = ndimage.map_coordinates(x[b, u, v, c].numpy(), places, order=1, mode=mode)
        np.testing.assert_allclose(warped[b, u, v, c], expected, atol=1e-12)


def test_occlusion_maps_follow_the_equation():
    x = torch.full((1, 2, 3, 3, 4, 5), 0.5)
    x[0, 0, 2] += torch.tensor([0.1, -0.2, 0.3])[:, None, None]
    expected = torch.ones(1, 2, 3, 1, 4, 5)
    expected[0, 0, 2] = (1 - 0.2) ** 2
    torch.testing.assert_close(ops.occlusion_maps(x, torch.rand(1, 4, 5)), expected)


def test_true_disparity_lines_up_cotton(real_data):
    cotton = lfr.load(real_data / "scenes/cotton")

    def misalignment(sign):
        warped = ops.warp_to_center(cotton.data[None], sign * cotton.disparity[None])[0]
        return (warped - cotton.center).abs().mean()

    assert misalignment(1) < 0.4 * misalignment(0) < 0.4 * misalignment(-1)


def test_cost_volume_is_a_grouped_convolution_of_shifted_views():
    x, weight, maps = random(2, 3, 2, 2, 6, 7), random(2, 4, 3, 2), random(2, 3, 2, 1, 6, 7)
    volume = ops.cost_volume(x, [-2, 0, 1], weight, maps)
    padded = F.pad(x, [2] * 4)
    for index, d in enumerate([-2, 0, 1]):
        corners = [(u, v, 2 - d * (u - 1), 2 - d * (v - 1)) for u, v in np.ndindex(3, 2)]
        shifted = torch.stack([padded[:, u, v, :, y : y + 6, x : x + 7] for u, v, y, x in corners], 2)
        torch.testing.assert_close(ops.cost_volume(x, [d])[:, :, 0], shifted.flatten(1, 2))
        weighted = (shifted * maps.view(2, 1, 6, 6, 7)).flatten(1, 2)
        expected = F.conv2d(weighted, weight.view(8, 6, 1, 1), groups=2) / maps.mean((1, 2))
        torch.testing.assert_close(volume[:, :, index], expected)


@given(shape=shapes)
def test_reshapes_place_each_pixel_and_invert(shape):
    batch, rows, columns, _, height, width = shape
    x = random(*shape)
    b, u, v, y, z = batch - 1, rows // 2, columns - 1, height - 1, width // 2
    pixel = x[b, u, v, :, y, z]
    assert torch.equal(ops.to_mosaic(x)[b, :, u * height + y, v * width + z], pixel)
    assert torch.equal(ops.to_macropixel(x)[b, :, y * rows + u, z * columns + v], pixel)
    assert torch.equal(ops.to_epi(x, "vw")[(b * rows + u) * height + y, :, v, z], pixel)
    assert torch.equal(ops.to_epi(x, "uh")[(b * columns + v) * width + z, :, u, y], pixel)
    assert torch.equal(ops.from_mosaic(ops.to_mosaic(x), (rows, columns)), x)
    assert torch.equal(ops.from_macropixel(ops.to_macropixel(x), (rows, columns)), x)
    for plane in ("uh", "vw"):
        assert torch.equal(ops.from_epi(ops.to_epi(x, plane), plane, (rows, columns), (height, width)), x)


@given(height=st.integers(1, 9), width=st.integers(1, 9), new=st.tuples(st.integers(1, 20), st.integers(1, 20)))
def test_resize_is_pillows_bicubic_on_a_mirrored_image(height, width, new):
    image = torch.rand(height, width)
    mirrored = Image.fromarray(np.pad(image.numpy(), [(3 * height,) * 2, (3 * width,) * 2], "symmetric"))
    expected = mirrored.resize(new[::-1], Image.BICUBIC, box=(3 * width, 3 * height, 4 * width, 4 * height))
    np.testing.assert_allclose(ops.resize(image, size=new), expected, atol=2e-6)


@pytest.mark.parametrize("scale", [1 / 4, 1 / 3, 1 / 2, 1, 1.5, 2, 4])
def test_resize_by_a_scale_rounds_the_size_up_and_keeps_the_scale(scale):
    ramp = torch.arange(61.0, dtype=torch.float64).expand(7, -1)
    resized = ops.resize(ramp, scale)
    assert resized.shape == (math.ceil(7 * scale), math.ceil(61 * scale))
    centres = (torch.arange(resized.shape[1], dtype=torch.float64) + 0.5) / scale - 0.5
    torch.testing.assert_close(resized[0, 6:-6], centres[6:-6])


@pytest.mark.parametrize("scale", [2, 4])
def test_resize_gives_basiclfsrs_stored_input(real_data, scale):
    import h5py

    with h5py.File(real_data / f"basiclfsr/data_for_test/SR_5x5_{scale}x/HCI_new/boxes_crop.h5") as file:
        sharp, small = (
            ops.from_mosaic(torch.tensor(file[key][()]).T[None], (5, 5)) for key in ("Hr_SAI_y", "Lr_SAI_y")
        )
    torch.testing.assert_close(ops.resize(sharp, 1 / scale), small, atol=1e-6, rtol=0)


def test_bt601_is_scikit_images():
    rgb = random(2, 3, 5, 7)
    ycbcr = ops.rgb_to_ycbcr(rgb)
    np.testing.assert_allclose(ycbcr, color.rgb2ycbcr(rgb.numpy(), channel_axis=1) / 255, atol=1e-12)
    torch.testing.assert_close(ops.ycbcr_to_rgb(ycbcr), rgb)
    torch.testing.assert_close(ops.rgb_to_luma(rgb), ycbcr[:, :1])
    torch.testing.assert_close(ops.rgb_to_luma(rgb[:, :1]), ops.rgb_to_luma(rgb[:, [0, 0, 0]]))


@pytest.mark.parametrize(
    ("op", "extra_shapes"),
    [
        (lambda x, w, b: ops.plane_conv(x, w, "uh", b, activation="leaky_relu"), [(2, 3, 3, 3), (2,)]),
        (ops.angular_self_attention, [(3, 3), (3, 3)]),
        (ops.warp_to_center, [(1, 4, 5)]),
        (ops.occlusion_maps, [(1, 4, 5)]),
        (lambda x, w, maps: ops.cost_volume(x, [-1, 0.5], w, maps), [(3, 2, 2, 3), (1, 2, 3, 1, 4, 5)]),
        (lambda x: ops.resize(x, size=(7, 2)), []),
        (lambda x: ops.ycbcr_to_rgb(ops.rgb_to_ycbcr(x).square()), []),
    ],
)
def test_gradients_match_finite_differences(op, extra_shapes):
    inputs = [random(*shape).requires_grad_() for shape in [(1, 2, 3, 3, 4, 5), *extra_shapes]]
    assert torch.autograd.gradcheck(op, inputs, fast_mode=True)


def test_definitions_export_with_free_height_and_width():
    class Everything(torch.nn.Sequential):
        def forward(self, x):
            maps = ops.occlusion_maps(x, x[:, 0, 0, 0])
            return super().forward(x), ops.cost_volume(x, [-1, 0.5], x.new_ones(2, 4, 3, 2), maps)

    convs = [ops.PlaneConv(2, 2, plane) for plane in ("uw", "v", "vhw")]
    net = Everything(*convs, ops.AngularSelfAttention(2), ops.MultiPatternConv(2), ops.Reconstructor(2, 3))
    sizes = {4: torch.export.Dim("height", min=2), 5: torch.export.Dim("width", min=2)}
    program = torch.export.export(net, (torch.rand(1, 3, 2, 2, 9, 12),), dynamic_shapes=(sizes,)).module()
    for x in torch.rand(1, 3, 2, 2, 2, 3), torch.rand(1, 3, 2, 2, 31, 17):
        torch.testing.assert_close(program(x), net(x))


def test_definitions_compile_as_one_graph():
    layers = torch.nn.Sequential(ops.SASepConv(3), ops.AngularSelfAttention(3), ops.ConvFeedForward(3))

    def run(x, disparity):
        volume = ops.cost_volume(layers(x), [-1, 1], maps=ops.occlusion_maps(x, disparity))
        return ops.resize(volume, 1 / 2), ops.to_mosaic(ops.rgb_to_ycbcr(x))

    inputs = torch.rand(1, 2, 3, 3, 4, 5), torch.rand(1, 4, 5)
    torch.testing.assert_close(torch.compile(run, fullgraph=True, backend="aot_eager")(*inputs), run(*inputs))


X = torch.zeros(1, 2, 3, 4, 5, 6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ops.plane_conv(X[0], torch.zeros(1, 4, 3, 3)), r"\(B, U, V, C, H, W\)"),
        (lambda: ops.plane_conv(X, torch.zeros(1, 4, 3, 3), "uu"), "different letters"),
        (lambda: ops.plane_conv(X, torch.zeros(1, 4, 2, 2)), "odd tap counts"),
        (lambda: ops.plane_conv(X, torch.zeros(1, 5, 3, 3)), "on 4 channels"),
        (lambda: ops.plane_conv(X, torch.zeros(1, 4, 3, 3), residual=X), "residual"),
        (lambda: ops.plane_conv(X, torch.zeros(1, 4, 3, 3), activation="gelu"), "activation"),
        (lambda: ops.warp_to_center(X, torch.zeros(5, 6)), r"\(B, H, W\)"),
        (lambda: ops.resize(X.byte(), 2), "divide 8-bit values"),
        (lambda: ops.resize(X, 2, size=(3, 3)), "either"),
        (lambda: ops.from_mosaic(torch.zeros(1, 7, 9), (2, 3)), "does not divide"),
        (lambda: ops.backend("cuda").__enter__(), "auto, torch, triton"),
    ],
)
def test_misuse_is_explained(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("aperture", [None, 1, 0])
def test_refocusing_is_the_mean_of_scipys_shifts(aperture):
    x = random(1, 3, 4, 2, 7, 9)
    steps = [(u - 1, v - 2) for u in range(3) for v in range(4)]
    near = [(u, v) for u, v in steps if aperture is None or math.hypot(u, v) <= aperture]
    shifted = [ndimage.shift(x[0, u + 1, v + 2], (0, 0.7 * u, 0.7 * v), order=1, mode="nearest") for u, v in near]
    np.testing.assert_allclose(ops.refocus(x, 0.7, aperture)[0], np.mean(shifted, 0), atol=1e-6)

import pytest
import torch

from lfrestore import ops


@pytest.mark.parametrize(
    ("plane", "taps"), [("hw", (3, 3)), ("uh", (3, 5)), ("v", (3,)), ("vhw", (3, 3, 3)), ("hw", (1, 1))]
)
@pytest.mark.parametrize("activation", ["relu", "leaky_relu"])
@pytest.mark.parametrize("grid", [(2, 3), (1, 1)])
def test_activated_convolutions_in_bf16_are_float64s_but_for_rounding(plane, taps, activation, grid):
    x, weight, bias = (torch.randn(shape).bfloat16() for shape in ((2, *grid, 5, 6, 7), (4, 5, *taps), (4,)))
    options = {"activation": activation, "negative_slope": 0.1, "dilation": 2}
    with torch.no_grad():
        y = ops.plane_conv(x, weight, plane, bias, **options)
    expected = ops.plane_conv(x.double(), weight.double(), plane, bias.double(), **options)
    torch.testing.assert_close(y.double(), expected, rtol=2**-7, atol=1e-4)

import numpy as np
import pytest
import torch

from lfrestore import ops


@pytest.mark.parametrize(("plane", "window"), [("uh", 5), ("vw", None)])
def test_epi_transformer_exports_with_free_height_and_width(plane, window):
    runtime = pytest.importorskip("onnxruntime")
    layer = ops.EPITransformer(4, plane, heads=2, window=window).eval()
    free = {"x": {4: torch.export.Dim("height"), 5: torch.export.Dim("width")}}
    program = torch.export.export(layer, (torch.rand(2, 2, 3, 4, 9, 7),), dynamic_shapes=free)
    session = runtime.InferenceSession(torch.onnx.export(program, verbose=False).model_proto.SerializeToString())
    for size in ((9, 7), (2, 30), (23, 3)):
        x = torch.rand(2, 2, 3, 4, *size)
        expected = layer(x).detach()
        torch.testing.assert_close(program.module()(x), expected)
        np.testing.assert_allclose(session.run(None, {"x": x.numpy()})[0], expected, atol=1e-5)

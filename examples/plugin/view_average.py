"""A denoiser with no weights. lfrestore imports this module, through the entry point, when it looks for a model."""

import torch

import lfrestore as lfr


@lfr.register_model("view_average", task="paired", scale=1, color="any", tile_margin=0, working_values=16)
class ViewAverage(torch.nn.Module):
    """Averages each view with its neighbours, which suits the small disparities of a lenslet camera."""

    def forward(self, x):  # (B, U, V, C, H, W)
        taps = torch.eye(x.shape[3], device=x.device)[..., None, None].expand(-1, -1, 3, 3)
        return lfr.ops.plane_conv(x, taps, "uv") / lfr.ops.plane_conv(torch.ones_like(x), taps, "uv")

"""Rivals: the same mathematics in plain PyTorch, the way that light-field code is usually written."""

import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor, nn


def convolve(x: Tensor, weight: Tensor, plane: str, slope: float = 1) -> Tensor:
    """cuDNN's or oneDNN's convolution between two permuted copies, in the layout that they are fastest in."""
    if len(plane) == 1:
        weight, plane = weight[..., None], plane + "w"
    folded = f"(b {' '.join(axis for axis in 'uvhw' if axis not in plane)}) {' '.join(plane)} c"
    images = rearrange(x, f"b u v c h w -> {folded}").contiguous().movedim(-1, 1)
    y = (F.conv2d if len(plane) == 2 else F.conv3d)(images, weight, padding=[n // 2 for n in weight.shape[2:]])
    y = (y if slope == 1 else F.leaky_relu(y, slope, inplace=True)).movedim(1, -1)
    sizes = dict(zip("buvhw", (*x.shape[:3], *x.shape[4:]), strict=True))
    return rearrange(y, f"{folded} -> b u v h w c", **sizes).contiguous().movedim(-1, 3)


def attend_to_views(x: Tensor, value_weight: Tensor, output_weight: Tensor) -> Tensor:
    tokens = x.movedim(3, -1).flatten(1, 2)
    means = tokens.mean((2, 3))
    shares = (means @ means.mT / x.shape[3] ** 0.5).softmax(-1)
    mixed = (shares @ F.linear(tokens, value_weight).flatten(2)).view_as(tokens)
    return x + F.linear(mixed, output_weight).unflatten(1, x.shape[1:3]).movedim(-1, 3)


def attend_in_epis(query: Tensor, key: Tensor, value: Tensor, heads: int, window: int) -> Tensor:
    """Over whole horizontal EPIs, under a mask."""
    pattern = "b u v (n c) h w -> (b u h) n (v w) c"
    pixels = torch.arange(query.shape[5], device=query.device).repeat(query.shape[2])
    mask = (pixels[:, None] - pixels).abs() <= window // 2
    y = F.scaled_dot_product_attention(
        *(rearrange(x, pattern, n=heads).contiguous() for x in (query, key, value)), mask
    )
    return rearrange(y, " -> ".join(pattern.split(" -> ")[::-1]), **dict(zip("buv", query.shape, strict=False)))


def reconstruct(x: Tensor, expansion: Tensor, output: Tensor) -> Tensor:
    channels = x.shape[3]
    shuffled = expansion.unflatten(0, (-1, channels)).transpose(0, 1).flatten(0, 1)
    hidden = F.pixel_shuffle(F.conv2d(x.flatten(0, 2), shuffled), round((len(expansion) / channels) ** 0.5))
    return F.conv2d(F.leaky_relu(hidden, 0.2, inplace=True), output, padding=1).unflatten(0, x.shape[:3])


def oht(model: nn.Module, views: Tensor, maps: Tensor) -> Tensor:
    """The network alone, with the weights of our `model`."""

    def stack(layer: nn.Module, x: Tensor) -> Tensor:
        for conv in getattr(layer, "convs", [layer]):
            x = convolve(x, conv.weight, conv.plane, 1 if conv.activation is None else conv.negative_slope)
        return x

    def extracted(extractor: nn.Module, x: Tensor) -> Tensor:
        features = stack(extractor.embedding, x)
        return features + stack(extractor.stack, features)

    features = extracted(model.extractor, views)
    joined = torch.cat([features.movedim(3, -1), extracted(model.mix.extractor, maps).movedim(3, -1)], -1)
    x = features = features + stack(model.mix.stack, joined.movedim(-1, 3).flatten(1, 2)[:, None]).view_as(features)
    for block in model.blocks:
        local = x + stack(block.sasep.spatial, x) + stack(block.sasep.angular, x)
        x = x + stack(block.feed_forward, attend_to_views(local, *block.attention.parameters()))
    return reconstruct(x + features, *model.reconstructor.parameters()) + model.bicubic(views)

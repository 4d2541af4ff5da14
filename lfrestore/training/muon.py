"""Muon's update for all matrices of one shape at once, which takes a tenth of the kernel launches."""

from collections import defaultdict

import torch
from torch import Tensor

from ..utils.devices import has_fast_bf16


@torch.no_grad()
def step_matrices_in_batches(optimizer: torch.optim.Optimizer, *_: object) -> None:
    """Take timm's Nesterov Muon step for each matrix that it knows, and drop their gradients so that it skips them."""
    from timm.optim import muon

    for group in optimizer.param_groups:
        by_shape: dict[torch.Size, list[Tensor]] = defaultdict(list)
        for weight in group["params"]:
            if weight.grad is not None and optimizer.state[weight].get("use_muon"):
                by_shape[weight.flatten(1).shape].append(weight)
        coefficients = muon.resolve_ns_coefficients(group["ns_coefficients"], muon._COEFFICIENTS)
        for shape, weights in by_shape.items():
            gradients = [weight.grad for weight in weights if weight.grad is not None]
            averages = [optimizer.state[weight]["momentum_buffer"] for weight in weights]
            torch._foreach_lerp_(averages, gradients, 1 - group["momentum"])
            ahead = torch.stack([x.flatten(1) for x in torch._foreach_lerp(gradients, averages, group["momentum"])])
            # Without bf16 instructions, these products in bf16 take longer than the network's whole step.
            dtype = torch.float32 if ahead.is_cpu and not has_fast_bf16() else torch.bfloat16
            updates = muon.zeropower_via_newtonschulz(ahead, group["ns_steps"], coefficients, group["eps"], dtype=dtype)
            updates = updates.to(ahead.dtype, memory_format=torch.contiguous_format)
            torch._foreach_mul_(weights, 1 - group["lr"] * group["weight_decay"])
            torch._foreach_add_(
                weights,
                [update.reshape_as(weight) for update, weight in zip(updates, weights, strict=True)],
                alpha=-group["lr"] * muon.get_lr_scale(shape),
            )
            for weight in weights:
                weight.grad = None

"""Seeding a model's random draws without PyTorch's global generator, which other threads may be using."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from .devices import seeded

_DRAWS = {
    *("rand", "randn", "randint", "randperm", "rand_like", "randn_like", "randint_like"),
    *("normal", "bernoulli", "binomial", "multinomial", "poisson", "_standard_gamma", "_sample_dirichlet"),
    *("normal_", "uniform_", "random_", "bernoulli_", "exponential_", "geometric_", "cauchy_", "log_normal_"),
    "kaiming_uniform_",
}
_DRAWS_WITH_NO_GENERATOR = {"dropout", "dropout1d", "dropout2d", "dropout3d", "alpha_dropout", "gumbel_softmax"}
_LIBRARIES = __name__.partition(".")[0], "torch", "diffusers", "timm"


def may_draw_noise(model: nn.Module) -> bool:
    """Tell whether a model has parts from elsewhere. Ours draw their noise with `frame_noise` alone."""
    return any(type(module).__module__.partition(".")[0] not in _LIBRARIES for module in model.modules())


class PrivateGenerators(TorchFunctionMode):
    """Within this context, and in this thread alone, draws that name no generator get one that starts from `seed`."""

    def __init__(self, seed: int) -> None:
        super().__init__()
        self.seed = seed
        self.generators: dict[torch.device, torch.Generator] = {}

    def __torch_function__(self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        if name in _DRAWS and kwargs.get("generator") is None:
            draw = self._draw
        elif name in _DRAWS_WITH_NO_GENERATOR and kwargs.get("training", True):
            draw = self._draw_seeded
        else:
            return func(*args, **kwargs)
        # A generator cannot be compiled. As a decorator, `disable` would cost every user a second of imports.
        return (torch.compiler.disable(draw) if torch.compiler.is_compiling() else draw)(func, args, kwargs)

    def _draw(self, func: Callable[..., Tensor], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Tensor:
        device = _device_of(args, kwargs)
        return func(*args, **kwargs | {"generator": None if device.type == "meta" else self._generator(device)})

    def _draw_seeded(self, func: Callable[..., Tensor], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Tensor:
        seed = torch.randint(2**62, (), generator=self._generator(torch.device("cpu")), device="cpu")
        with seeded(int(seed), _device_of(args, kwargs)):
            return func(*args, **kwargs)

    def _generator(self, device: torch.device) -> torch.Generator:
        if device not in self.generators:
            self.generators[device] = torch.Generator(device).manual_seed(self.seed)
        return self.generators[device]


def _device_of(args: tuple[Any, ...], kwargs: dict[str, Any]) -> torch.device:
    like = next((value.device for value in (*args, *kwargs.values()) if isinstance(value, Tensor)), None)
    return torch.device(kwargs.get("device") or like or torch.get_default_device())

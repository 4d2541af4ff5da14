"""GeoDiff-LF (Lin, Zhao, Yue, Hou and Meng): underwater enhancement by a diffusion model with light-field adapters."""

from .adapters import AdaptedUNet, ConvAdapter, EPITAdapter
from .autoencoder import Autoencoder, DetailSkips
from .diffusion import NoisePredictor, NoiseSchedule
from .network import GeoDiffLF, Settings
from .tiny import TinyGeoDiffLF
from .turbo import TurboGeoDiffLF

__all__ = [
    "AdaptedUNet",
    "Autoencoder",
    "ConvAdapter",
    "DetailSkips",
    "EPITAdapter",
    "GeoDiffLF",
    "NoisePredictor",
    "NoiseSchedule",
    "Settings",
    "TinyGeoDiffLF",
    "TurboGeoDiffLF",
]

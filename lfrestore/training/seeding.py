"""Seeding the global generators that models, losses and users' datasets draw from."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from ..utils.devices import seed_generators, seeded


def seed_everything(key: list[int], device: torch.device) -> None:
    """Seed Python's, NumPy's and PyTorch's global generators from the numbers in `key`."""
    seed = int(np.random.SeedSequence(key).generate_state(1)[0])
    random.seed(seed)
    np.random.seed(seed)
    seed_generators(seed, device)


@contextmanager
def private_generators(seed: int, device: torch.device) -> Iterator[None]:
    """Seed the global generators, and put the caller's back afterwards."""
    python, numpy = random.getstate(), np.random.get_state()
    try:
        with seeded(seed, device):
            random.seed(seed)
            np.random.seed(seed % 2**32)
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)

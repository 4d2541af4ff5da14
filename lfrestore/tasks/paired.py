"""Any mapping from views to views that is learnt from stored pairs."""

from .base import Task


class Paired(Task):
    """Map views to views, given a folder of targets or a degradation. Scored on clamped RGB."""

    name = "paired"
    clamps = True

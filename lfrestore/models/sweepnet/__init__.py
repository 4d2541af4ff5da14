"""SweepNet, the default disparity estimator."""

from .network import SweepNet

__all__ = ["SweepNet"]

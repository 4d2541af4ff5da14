"""Scoring models on data sets, as BasicLFSR does or on whole frames."""

from ..utils.latex import LaTeX
from .benchmark import evaluate
from .report import Report, Run, ScoreWarning
from .submission import write_submission

__all__ = ["LaTeX", "Report", "Run", "ScoreWarning", "evaluate", "write_submission"]

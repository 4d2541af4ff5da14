"""Tasks: what a model's output is, how its inputs are made from clean light fields, and how it is scored."""

from .base import Batch, Clean, Metric, Score, Task
from .disparity import Disparity
from .new_views import NewViews
from .paired import Paired
from .registry import get_task, register_task, task_names
from .super_resolution import SuperResolution
from .underwater import Underwater

__all__ = [
    "Batch",
    "Clean",
    "Disparity",
    "Metric",
    "NewViews",
    "Paired",
    "Score",
    "SuperResolution",
    "Task",
    "Underwater",
    "get_task",
    "register_task",
    "task_names",
]

"""The tasks by name: the built-in ones, and those that users add."""

from collections.abc import Callable, Mapping

from ..utils.suggest import unknown_name
from .base import Batch, Clean, Score, Task
from .disparity import Disparity
from .new_views import NewViews
from .paired import Paired
from .super_resolution import SuperResolution
from .underwater import Underwater

_BUILT_IN = {task.name: task for task in (SuperResolution(), Disparity(), Underwater(), Paired(), NewViews())}
_tasks: dict[str, Task] = dict(_BUILT_IN)


def register_task(
    name: str | Task,
    make_batch: Callable[[Clean], Batch] | None = None,
    *,
    loss: Score | None = None,
    metrics: Mapping[str, Score] | None = None,
    lower_is_better: bool = False,
) -> None:
    """Add a task that models can be registered for, and that `restore`, `train` and `evaluate` then know.

    Pass either a `Task`, or a name and the other arguments. Registering a name again replaces its task.

    Args:
        name: the task's name, or a `Task`.
        make_batch: makes the model's input and its target from clean light fields. Without it, the task needs pairs.
        loss: `loss(output, target)`; L1 by default.
        metrics: `metric(output, target)` for one scene, by name; PSNR and SSIM over all channels by default. The first
            picks a training run's best weights. Where dark views are left out, a metric gets the rest as one row.
        lower_is_better: for the first metric.

    Raises:
        ValueError: the name is empty or a built-in task's, or a `Task` came with other arguments.

    Example:
        >>> register_task("denoising", lambda c: (c.views + 0.1 * c.dice.noise_like(c.views), c.views))
    """
    given = {"make_batch": make_batch, "loss": loss, "metrics": metrics or None, "lower_is_better": lower_is_better}
    settings = {key: value for key, value in given.items() if value is not None and value is not False}
    if isinstance(name, str):
        task = Task()
        vars(task).update(settings, name=name)
    elif isinstance(name, Task) and not settings:
        task = name
    else:
        raise ValueError(f"expected a name, or a Task alone as in register_task(MyTask()); got {name!r}")
    if not task.name:
        raise ValueError(f'{type(task).__name__} has no name; give its class one, as in name = "deblurring"')
    if task.name in _BUILT_IN:
        raise ValueError(f"{task.name!r} is a built-in task; register yours under another name")
    _tasks[task.name] = task


def get_task(name: str) -> Task:
    """Return the task of this name.

    Raises:
        ValueError: no task has that name.
    """
    if name not in _tasks:
        raise unknown_name("task", name, _tasks)
    return _tasks[name]


def task_names() -> list[str]:
    """List the built-in and registered tasks."""
    return list(_tasks)

"""`lfrestore train` and `lfrestore models`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from .options import Device, Overwrite, Precision


def train(
    recipe: Annotated[str, Argument(metavar="RECIPE", help="A YAML file, or a shipped recipe's name.")],
    out: Annotated[Path, Option("--out", "-o", metavar="RUN", help="The folder for the weights and the log.")],
    overrides: Annotated[list[str] | None, Argument(metavar="[KEY=VALUE]...", help="Changes to the recipe.")] = None,
    seed: Annotated[int | None, Option(metavar="N", help="In place of the recipe's seed.")] = None,
    device: Device = None,
    precision: Precision = None,
    overwrite: Overwrite = False,
) -> None:
    """Train a model on rendered scenes.

    Example: lfrestore train oht_t_x4 -o runs/first minutes=30 photos=my_photos
    """
    from .. import training

    loaded = training.load_recipe(recipe, [*(overrides or []), *([] if seed is None else [f"seed={seed}"])])
    training.train(recipe=loaded, out=out, device=device, precision=precision, overwrite=overwrite)
    print(f"Wrote {out / 'last.safetensors'}")


def models() -> None:
    """List the registered models and their shipped weights.

    Example: lfrestore models
    """
    from ..registry import list_models, task_of
    from ..weights import shipped_weights

    rows = [("model", "task", "shipped weights")]
    for name in list_models():
        rows.append((name, task_of(name), ", ".join(path.stem for path in shipped_weights(name)) or "-"))
    width = max(len(row[0]) for row in rows)
    for name, task, shipped in rows:
        print(f"{name:{width}}  {task:16}  {shipped}")

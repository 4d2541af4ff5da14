"""`lfrestore train` and `lfrestore models`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from .options import Backbone, Device, Model, Overwrite, Precision, ToViews


def train(
    recipe: Annotated[str, Argument(metavar="RECIPE", help="A YAML file, or a shipped recipe's name.")],
    out: Annotated[Path, Option("--out", "-o", metavar="RUN", help="The folder for the weights and the log.")],
    overrides: Annotated[list[str] | None, Argument(metavar="KEY=VALUE", help="Changes to the recipe.")] = None,
    data: Annotated[
        str | None, Option(metavar="DIR", help="datasets/, data_for_training/, or any folder of light fields.")
    ] = None,
    reference: Annotated[Path | None, Option(metavar="DIR", help="Targets with the same names as in --data.")] = None,
    model: Model = None,
    pretrained: Annotated[bool, Option("--pretrained", help="Start from the model's shipped weights.")] = False,
    weights: Annotated[Path | None, Option(metavar="FILE", help="Start from these weights.")] = None,
    scale: Annotated[int | None, Option(metavar="N", help="In place of the recipe's arguments.scale.")] = None,
    to_views: ToViews = None,
    seed: Annotated[int | None, Option(metavar="N", help="In place of the recipe's seed.")] = None,
    backbone: Backbone = None,
    device: Device = None,
    precision: Precision = None,
    overwrite: Overwrite = False,
) -> None:
    """Train a model. The same command again resumes the run.

    For several GPUs, start it with `accelerate launch -m lfrestore train ...` or torchrun.

    Example: lfrestore train oht_t_x4 -o runs/first minutes=30 photos=my_photos

    To fine-tune: lfrestore train finetune --model oht_t --data my_scenes -o runs/tuned steps=2000
    """
    from .. import training

    flags = {
        "data": data,
        "reference": reference,
        "model": model,
        "pretrained": pretrained or None,
        "weights": weights,
        "arguments.scale": scale,
        "to_views": to_views,
        "seed": seed,
        "backbone": backbone,
    }
    given = [f"{key}={value}" for key, value in flags.items() if value is not None]
    loaded = training.load_recipe(recipe, [*(overrides or []), *given])
    training.train(recipe=loaded, out=out, device=device, precision=precision, overwrite=overwrite)
    print(f"The weights are {out / 'last.safetensors'} and best.safetensors")


def models() -> None:
    """List the registered models, with their sizes, shipped weights and scores.

    Example: lfrestore models
    """
    from .. import list_models

    print(list_models().table().text())

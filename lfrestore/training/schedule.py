"""How much of the budget is spent, and the learning rate that goes with that."""

import math
from dataclasses import dataclass
from typing import Self

from .inputs import Loader
from .recipe import Recipe

_DECAY = 0.7  # The share of the budget over which a linear schedule falls to zero.


@dataclass(frozen=True)
class Schedule:
    """Hold a run's budget in steps, which is infinite if it is in minutes alone."""

    recipe: Recipe
    steps: float
    steps_per_epoch: float

    @classmethod
    def of(cls, recipe: Recipe, loader: Loader) -> Self:
        epoch = loader.steps_per_epoch if recipe.epochs or recipe.schedule == "step" else math.inf
        in_epochs = math.ceil(recipe.epochs * epoch) if recipe.epochs else math.inf
        return cls(recipe, min(recipe.steps or math.inf, in_epochs), epoch)

    def spent(self, steps: float, seconds: float) -> float:
        """Return the share of the budget that is spent, by whichever budget runs out first."""
        return max(steps / self.steps, seconds / 60 / (self.recipe.minutes or math.inf))

    def learning_rate(self, steps: int, seconds: float) -> float:
        """Return the rate for the step that follows `steps` others."""
        recipe = self.recipe
        factor = min(1, (steps + 1) / max(1, min(recipe.warm_up, self.steps / 10)))
        if recipe.schedule == "linear":
            factor = min(factor, (1 - self.spent(steps + 0.5, seconds)) / _DECAY)
        elif recipe.schedule == "cosine":
            factor *= (1 + math.cos(math.pi * min(1, self.spent(steps, seconds)))) / 2
        elif recipe.schedule == "step":
            factor *= recipe.step_factor ** (steps // (recipe.step_epochs * self.steps_per_epoch))
        return recipe.learning_rate * factor

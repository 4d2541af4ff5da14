"""The steps of a run, with its validations and checkpoints."""

import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor
from tqdm.auto import tqdm

from ..utils.progress import progress_bar
from ..weights import WeightsRecord, read_record, read_state, write_weights
from .distributed import DistributedContext
from .inputs import Loader
from .logs import Logs
from .recipe import Recipe, recipe_values, shareable_values
from .run_folder import Progress, RunFolder
from .schedule import Schedule
from .seeding import seed_everything
from .start import combine_training_data
from .state import TrainState
from .validation import Validation, ValidationResult

_VALIDATIONS = 10
_BAR_LAYOUT = "{desc}: {percentage:3.0f}%|{bar}| [{elapsed}<{remaining}{postfix}]"
# A run has diverged if its error ends this many times its first or its least, and this much more.
_TIMES_FIRST, _TIMES_LEAST, _MARGIN = 2, 4, 0.02
# A trial of a few steps has no time to warm up, and its first steps at the full rate often raise the error a little.
_TRIAL_MARGIN = 0.25


class _Candidate(NamedTuple):
    """Weights from before this start's first step, which may stay the best."""

    state: dict[str, Tensor]
    record: WeightsRecord
    result: ValidationResult


@dataclass
class Loop:
    """Take a run's steps, validate it, and save it.

    `identity` holds the settings that a checkpoint must agree with. `record` names the model and its earlier data.
    """

    recipe: Recipe
    identity: dict[str, Any]
    record: WeightsRecord
    folder: RunFolder
    processes: DistributedContext
    loader: Loader
    schedule: Schedule
    state: TrainState
    validation: Validation
    progress: Progress

    @property
    def spent(self) -> float:
        """Return the share of the budget that is spent."""
        return self.schedule.spent(self.progress.steps, self.progress.seconds)

    def run(self) -> None:
        """Train until the budget is spent. On Ctrl-C or SIGTERM, save and raise `KeyboardInterrupt`."""
        progress, is_main = self.progress, self.processes.is_main
        first_best, hardware = self._validate_start(), self.processes.hardware
        with ExitStack() as stack:
            logs = None
            bar = stack.enter_context(
                progress_bar("training", 1.0, initial=self.spent, bar_format=_BAR_LAYOUT, disable=not is_main)
            )
            steps = stack.enter_context(closing(self.loader.steps(progress.steps)))
            stop = stack.enter_context(_stop_requests())
            started, saved_at = time.monotonic() - progress.seconds, progress.seconds
            self._seed(progress.steps, 0)
            batches = next(steps)
            while self.spent < 1:
                before, rate = self.spent, self.schedule.learning_rate(progress.steps, progress.seconds)
                self._seed(progress.steps, 1)
                (outcome, terms), samples = self.state.backward(batches), sum(len(batch[0]) for batch in batches)
                self._seed(progress.steps + 1, 0)
                batches = next(steps)  # Queued on the device before anything waits for it.
                # All processes go by the first one's clock, so that they decide alike.
                elapsed = is_main * (time.monotonic() - started - progress.seconds)
                own = outcome.new_tensor([bool(stop), elapsed, len(terms)])
                total, norm, stopping, elapsed, has_terms = self.processes.total(torch.cat([outcome, own])).tolist()
                loss, mean_terms = total / self.processes.count, self._mean_terms(terms) if has_terms else {}
                self._check_finite(loss, norm)
                self.state.update(rate, progress.steps + 1)
                progress.steps += 1
                progress.add_time(elapsed, hardware)
                progress.samples += samples * self.processes.count
                if is_main:
                    logs = logs or self._begin(stack, first_best)
                    first_best = None
                    logs.step(progress.steps, progress.seconds, rate, loss, mean_terms)
                bar.set_postfix(step=progress.steps, loss=loss, refresh=False)
                bar.update(min(self.spent, 1) - min(before, 1))
                if validated := self._validation_is_due(before):
                    self._validate(logs)
                if validated or stopping or progress.seconds - saved_at >= self.recipe.checkpoint_seconds:
                    self.save()
                    saved_at = progress.seconds
                if stopping and self.spent < 1:
                    raise KeyboardInterrupt

    def check_convergence(self) -> None:
        """Raise an error if the run has ended far worse on its own training data than it once was."""
        if not self.progress.fits:
            return
        first, least, (error, loss) = self.progress.fits[0], min(self.progress.fits), self.progress.fits[-1]
        margin = _TRIAL_MARGIN if self.progress.steps < self.recipe.warm_up else _MARGIN
        for times, (earlier_error, earlier_loss) in ((_TIMES_FIRST, first), (_TIMES_LEAST, least)):
            # A perceptual loss may rightly fall while the error rises.
            if error > times * earlier_error + margin and not loss <= earlier_loss:
                raise FloatingPointError(
                    f"the run diverged: its mean error rose from {earlier_error:.3g} to {error:.3g}. "
                    f"{self.folder.best} has its best weights; start again with a lower learning_rate"
                )

    def _mean_terms(self, terms: dict[str, Tensor]) -> dict[str, float]:
        """Average the loss's named terms over the processes, which need not all have the same ones."""
        means: dict[str, float] = {}
        for name, value in self.processes.gathered([(name, term.item()) for name, term in terms.items()]):
            means[name] = means.get(name, 0) + value / self.processes.count
        return means

    def _validate_start(self) -> _Candidate | None:
        """Score the weights at hand if there is no best score yet, so that validation fails now if it cannot work."""
        if self.progress.best is not None:
            self.validation.check_scenes()
            return None
        model = self.state.result
        state = {key: tensor.to("cpu", copy=True) for key, tensor in model.state_dict().items()}
        candidates = [_Candidate(state, self.current_record(), self._run_validation())]
        self.progress.fits.append(candidates[0].result.fit)
        if self.progress.steps and self.folder.best.exists():  # The best by another validation.
            record, earlier = read_record(self.folder.best), read_state(self.folder.best)
            model.load_state_dict(earlier)
            try:
                candidates.append(_Candidate(earlier, record, self._run_validation()))
            finally:
                model.load_state_dict(state)
        if not (candidates := [each for each in candidates if each.result.score > -math.inf]):
            return None
        best = max(candidates, key=lambda each: each.result.score)
        self.progress.best = best.result.score
        if self.processes.is_main:
            _announce(best.record.recipe["steps"], best.result.scores, is_best=True)
        return best

    def _begin(self, stack: ExitStack, first_best: _Candidate | None) -> Logs:
        """Start writing to the folder. This follows the first step, so a run that cannot start changes nothing."""
        resuming = self.progress.steps > 1
        stack.enter_context(self.folder.locked(resuming))
        stack.push(self._keep_weights_on_interrupt)
        if first_best is not None:
            record = replace(first_best.record, scores=self.current_record(first_best.result.scores).scores)
            write_weights(self.folder.best, first_best.state, record, overwrite=True)
        if not resuming and self.spent < 1:
            self.folder.write_checkpoint(self.identity, self.progress, self.state.state_dict(), self.current_record())
        self.folder.write_recipe(recipe_values(self.recipe), self._loss_values())
        return stack.enter_context(closing(Logs(self.folder.log, self.folder.curves, self.progress.steps - 1)))

    def _keep_weights_on_interrupt(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is KeyboardInterrupt:
            self.save_weights(self.folder.last)
            tqdm.write(f"Stopped after {self.progress.steps} steps; the same command resumes")

    def save(self) -> None:
        """Write the last weights and then a checkpoint, which says that everything up to its step is written."""
        if not self.processes.is_main:
            return
        self.save_weights(self.folder.last)
        self.folder.write_checkpoint(self.identity, self.progress, self.state.state_dict(), self.current_record())

    def save_weights(self, path: Path, scores: dict[str, float] | None = None) -> None:
        """Write the weights with their record, unless they are not finite."""
        state = self.state.result.state_dict()
        if not all(weight.isfinite().all() for weight in self.state.trained):
            raise FloatingPointError(
                f"the weights became NaN or infinite by step {self.progress.steps}; {self._kept()}"
            )
        write_weights(path, state, self.current_record(scores), overwrite=True)

    def current_record(self, scores: dict[str, float] | None = None) -> WeightsRecord:
        """Describe the weights as they are now, with their validation `scores`."""
        values = shareable_values(self.recipe) | self._loss_values()
        data = combine_training_data(f"{self.progress.samples} {self.loader.description}", self.record.training_data)
        scored = [] if scores is None else [{"validation": values["validation"] or "patches", **scores}]
        values["steps"] = self.progress.steps
        times = [entry | {"seconds": round(entry.get("seconds", 0), 2)} for entry in self.progress.training_time]
        return replace(
            self.record,
            recipe=values,
            training_data=data,
            licence=self.recipe.licence,
            scores=scored,
            training_time=times,
        )

    def _loss_values(self) -> dict[str, Any]:
        """Name a loss that the caller passed as an object, and its settings."""
        if self.identity["loss"] == self.recipe.loss:
            return {}
        return {"loss": self.identity["loss"], "loss_settings": self.folder.settings.shareable("loss")}

    def _validation_is_due(self, spent_before: float) -> bool:
        if self.recipe.validate_every is not None:
            return self.spent >= 1 or self.progress.steps % self.recipe.validate_every == 0
        tenths = [math.floor(spent * _VALIDATIONS + 1e-9) for spent in (spent_before, self.spent)]
        return self.spent >= 1 or (tenths[1] > tenths[0] and self.progress.steps >= self.recipe.warm_up)

    def _run_validation(self) -> ValidationResult:
        self._seed(0, 2)
        return self.validation()

    def _validate(self, logs: Logs | None) -> None:
        scores, score, picture, fit = self._run_validation()
        self.progress.fits.append(fit)
        self._check_finite(-0.0 if score == math.inf else score, 0, "validation score")
        is_best = self.progress.best is None or score > self.progress.best
        if is_best:
            self.progress.best = score
        if logs is None or picture is None:
            return
        logs.validation(self.progress.steps, scores, picture)
        if is_best:
            self.save_weights(self.folder.best, scores)
        _announce(self.progress.steps, scores, is_best)

    def _check_finite(self, loss: float, norm: float, name: str = "loss") -> None:
        if not math.isfinite(loss) or not math.isfinite(norm):
            what = f"gradient became {norm}" if math.isfinite(loss) else f"{name} became {loss}"
            raise FloatingPointError(f"the {what} at step {self.progress.steps + 1}; {self._kept()}")

    def _kept(self) -> str:
        kept = f"{self.folder.path} keeps the last good state; resume" if self.progress.steps else "try"
        return f"{kept} with a lower learning_rate, or precision fp32"

    def _seed(self, step: int, phase: int) -> None:
        """Seed dropout, and whatever else a model, a loss or a task draws by itself."""
        seed_everything([self.recipe.seed, step, phase, self.processes.rank], self.processes.device)


def _announce(step: int, scores: dict[str, float], is_best: bool) -> None:
    listed = ", ".join(f"{name} {value:.5g}" for name, value in scores.items())
    tqdm.write(f"step {step}: validation {listed}{' (best)' if is_best else ''}")


@contextmanager
def _stop_requests() -> Iterator[list[int]]:
    """Hold Ctrl-C and SIGTERM back until a step is whole, so that the state can be saved. A second one is not held."""
    requests: list[int] = []

    def note(number: int, _: object) -> None:
        if signal.SIGINT in requests and number == signal.SIGINT:
            raise KeyboardInterrupt
        requests.append(number)

    held = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    previous = {number: signal.signal(number, note) for number in held}
    try:
        yield requests
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)

"""Searches the optimizer, learning rate and schedule of the small GPT by its loss on held-out tokens, with
Optuna's TPE."""

import io
import math
from collections.abc import Sequence
from functools import partial
from itertools import cycle, islice
from typing import Any

import numpy as np

from tapelaws.backends import load
from tapelaws.checking.workers import Workers
from tapelaws.drivers import gpt
from tapelaws.drivers.training import Trainable, Trainer
from tapelaws.model.optimizers import BUILT_IN
from tapelaws.model.refusals import InvalidShard, Unavailable
from tapelaws.model.training_cases import SCHEDULES, Settings
from tapelaws.search import TrialResult
from tapelaws.searchers.rounds import History, InRounds, Work
from tapelaws.shards import LMBatch
from tapelaws.shards.corpus import open_corpus
from tapelaws.training.data import Data

RATES = (1e-4, 1.0)
VALIDATION_BATCHES = 24
USUAL_OPTIMIZERS = ("sgd", "adam", "adamw", "rmsprop", "adagrad", "radam", "nadam")
"""The sampler knows each by its place, so with one more, a seed would give another search."""


def optuna() -> Any:
    try:
        import optuna
    except ImportError:
        raise Unavailable("tune needs the extra 'search': pip install '.[search]'") from None
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    return optuna


def split(data: Data, settings: Settings) -> tuple[list[LMBatch], list[LMBatch]]:
    """The batches to train on, and those of the last shard; or of a lone shard's last tenth."""
    window, reader = settings.context + 1, data.reader(settings)
    windows = [shard.tokens // window for shard in open_corpus(data.path, data.layout).shards]
    last = max(number for number, count in enumerate(windows) if count)
    skipped = 0 if sum(windows[:last]) else windows[last] * 9 // 10
    counts = [
        count // settings.batch_size for count in (sum(windows[:last]) + skipped, windows[last] - skipped)
    ]
    if not all(counts):
        raise InvalidShard(f"{data.name} is too short to train on one batch and hold out another")
    training = list(islice(reader, min(counts[0], settings.schedule_steps)))
    reader.seek((last, skipped * window, 0))
    return training, list(islice(reader, min(counts[1], VALIDATION_BATCHES)))


class Tune(InRounds):
    """The student is the settings to start from, and the trainset tells the tokens from others."""

    name, round_size, minimizes = "tune", 4, True
    libraries = ("tapelaws", "optuna", "numpy")

    def __init__(
        self, trials: int, workers: Workers, batches: tuple[list[LMBatch], list[LMBatch]], backend: str
    ) -> None:
        super().__init__(trials, workers)
        self.batches, self.backend = batches, backend
        self._round: tuple[int, list[dict[str, Any]]] | None = None

    def horizon(self, index: int, trainset: Sequence[Any], **options: Any) -> int:
        return index - index % self.round_size

    def propose(self, index: int, history: History, student: Any, trainset: Any, **options: Any) -> Work:
        first, place = len(history), index % self.round_size
        if self._round is None or self._round[0] != first:
            self._round = (
                first,
                self._asked(history, student, options["seed"], options.get("optimizers", USUAL_OPTIMIZERS)),
            )
        asked = self._round[1][place]
        # Three digits are plenty, and can be typed again.
        return partial(
            _trial, self.backend, student | asked | {"lr": float(f"{asked['lr']:.3g}")}, *self.batches
        )

    def _asked(
        self, history: Sequence[TrialResult], student: Any, seed: int, optimizers: Sequence[str]
    ) -> list[dict[str, Any]]:
        """The study is told the history afresh, so a resumed search asks what an unbroken one does."""
        library = optuna()
        space = {
            "optimizer": library.distributions.CategoricalDistribution(tuple(optimizers)),
            "schedule": library.distributions.CategoricalDistribution(SCHEDULES),
            "lr": library.distributions.FloatDistribution(*RATES, log=True),
            "warmup_steps": library.distributions.IntDistribution(0, student["schedule_steps"] // 3),
        }
        seed = int(np.random.SeedSequence([seed, len(history)]).generate_state(1)[0])
        study = library.create_study(
            sampler=library.samplers.TPESampler(seed=seed, n_startup_trials=2 * self.round_size)
        )
        for trial in (trial for trial in history if trial.status == "ok"):
            study.enqueue_trial({name: trial.candidate_program[name] for name in space})
            study.tell(study.ask(space), math.inf if trial.score is None else trial.score)
        return [study.ask(space).params for _ in range(self.round_size)]


def _trial(
    name: str, chosen: dict[str, Any], training: list[LMBatch], validation: list[LMBatch]
) -> TrialResult:
    """A run that diverges has no score."""
    settings, backend = Settings(**chosen), load(name)
    assert isinstance(backend, Trainable)
    trainer, loss = Trainer(backend, settings, gpt.initial_weights(settings)), 0.0
    for batch in islice(cycle(training), settings.schedule_steps):
        if not math.isfinite(loss := trainer.step(*batch)):
            return TrialResult(stats={"diverged": True}, candidate_program=chosen)
    losses = [
        float(trainer.logits(inputs).cross_entropy(targets=targets.ravel()).value)
        for inputs, targets in validation
    ]
    return TrialResult(
        score=math.fsum(losses) / len(losses), stats={"last_training_loss": loss}, candidate_program=chosen
    )


def plot(trials: Sequence[TrialResult]) -> bytes:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 4), dpi=120, layout="constrained")
    by_trial, by_rate = figure.subplots(1, 2, sharey=True)
    scored = [(trial, trial.score) for trial in trials if trial.score is not None]
    for number, rule in enumerate(BUILT_IN):
        if mine := [
            (trial.trial_idx, trial.candidate_program["lr"], score)
            for trial, score in scored
            if trial.candidate_program["optimizer"] == rule
        ]:
            indices, rates, losses = zip(*mine, strict=True)
            style: dict[str, Any] = {"color": f"C{number % 10}", "marker": "o" if number < 10 else "^"}
            by_trial.scatter(indices, losses, **style)
            by_rate.scatter(rates, losses, label=rule, **style)
    if scored:
        best = np.minimum.accumulate([score for _, score in scored])
        by_trial.step([trial.trial_idx for trial, _ in scored], best, "k", where="post", linewidth=0.8)
        by_trial.set_ylim(0.95 * best[-1], min(1.05 * max(score for _, score in scored), 2.5 * best[-1]))
        by_rate.legend()
    by_trial.set(xlabel="trial", ylabel="validation loss (nats a token)", title="Trials, and the best so far")
    by_rate.set(xlabel="peak learning rate", xscale="log", title="By learning rate and optimizer")
    figure.savefig(image := io.BytesIO(), format="png")
    return image.getvalue()

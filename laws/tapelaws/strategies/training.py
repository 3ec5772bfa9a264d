"""Tiny models, and a few steps of training on random tokens."""

from dataclasses import replace

from tapelaws.model.optimizers import BUILT_IN
from tapelaws.model.training_cases import SCHEDULES, Settings, TrainingCase
from tapelaws.strategies.draws import Draws
from tapelaws.strategies.recipes import drawn_with


def _case(draws: Draws) -> TrainingCase:
    heads = draws.pick((1, 2, 2, 3))
    settings = Settings(
        seed=draws.between(0, 999),
        layers=draws.pick((1, 1, 2)),
        width=heads * draws.between(2, 5),
        heads=heads,
        context=draws.between(2, 6),
        batch_size=draws.between(1, 3),
        vocab_size=draws.pick((3, 7, 40)),
        lr=draws.pick((0.01, 0.1)),
        clip=draws.pick((0.1, 0.1, 100, 0)),
        warmup_steps=draws.between(0, 2),
        schedule_steps=draws.between(2, 6),
        optimizer=draws.pick(("adamw", *BUILT_IN)),
        schedule=draws.pick(SCHEDULES),
    )
    length = (settings.context + 1) * draws.between(2, 7) + draws.between(0, 1)
    tokens = draws.generator().integers(settings.vocab_size, size=length).tolist()
    return TrainingCase(tokens, settings, steps=draws.between(2, 4))


runs = drawn_with(Draws)(_case)


@drawn_with(Draws)
def reloaded_runs(draws: Draws) -> TrainingCase:
    case = _case(draws)
    return replace(case, reload_after=draws.between(1, case.steps - 1))

"""The reference as a backend."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from tapelaws.drivers import optimizers, searches, shards, tapes, training
from tapelaws.drivers.backend import CompleteBackend
from tapelaws.formats.footprints import NUMBER_BYTES, require_case_memory
from tapelaws.model.cases import TapeCase, TapeResult
from tapelaws.model.optimizer_cases import OptimizerCase, OptimizerResult
from tapelaws.model.schedule_settings import checked_by_name
from tapelaws.model.search_cases import SearchCase, SearchResult
from tapelaws.model.shard_cases import ShardCase, ShardResult
from tapelaws.model.tensors import ALL_DTYPES, Profile
from tapelaws.model.training_cases import TrainingCase, TrainingResult
from tapelaws.reference import tensors
from tapelaws.reference.environment import require_ieee_arithmetic
from tapelaws.reference.optimizers import Optimizer
from tapelaws.reference.parameters import Parameter, Scaler, clip_grad_norm
from tapelaws.reference.routing import MultiOptimizer
from tapelaws.reference.schedules import SCHEDULES, Plateau
from tapelaws.reference.shards import Reader
from tapelaws.reference.tape import ReferenceTape
from tapelaws.search.runner import Runner


def maker(schedule: Callable[..., float]) -> Callable[..., Any]:
    """From a function of the step and its settings, one that takes the settings and gives a schedule."""
    return lambda **settings: partial(schedule, **checked_by_name(settings))


KIT = optimizers.Kit(
    parameter=Parameter,
    computed_tensor=lambda: np.ones(1),
    optimizer=Optimizer,
    multi_optimizer=MultiOptimizer,
    scaler=Scaler,
    clip_grad_norm=clip_grad_norm,
    schedules={
        **{name: maker(schedule) for name, schedule in SCHEDULES.items()},
        "Plateau": lambda **settings: Plateau(**checked_by_name(settings)),
    },
)


@dataclass
class ReferenceBackend(CompleteBackend):
    dtypes = ALL_DTYPES
    name: str = "reference"
    tape_type: type[ReferenceTape] = ReferenceTape
    kit: optimizers.Kit = KIT
    reader_type: type[Reader] = Reader
    runner_type: type[Runner] = Runner

    def run_tape(self, case: TapeCase) -> TapeResult:
        with np.errstate(all="ignore"):
            return tapes.play(case, self.tape_type(case.profile))

    def run_optimizer(self, case: OptimizerCase) -> OptimizerResult:
        require_ieee_arithmetic()
        with np.errstate(all="ignore"):
            return optimizers.play(case, self.kit)

    def run_shards(self, case: ShardCase) -> ShardResult:
        if isinstance(case.source, str):
            # The reference's reader lists every token, however few the case asks for.
            require_case_memory(NUMBER_BYTES * shards.tokens_at_path(case))
        return shards.play(case, self.reader_type)

    def run_training(self, case: TrainingCase) -> TrainingResult:
        return training.play(case, self, self.reader_type)

    def run_search(self, case: SearchCase) -> SearchResult:
        return searches.play(case, self.runner_type)

    def new_tape(self, profile: Profile) -> tensors.Tape:
        return tensors.Tape(self.tape_type(profile))

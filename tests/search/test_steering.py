"""The climb of `hunt`, what its trials may depend on, and the hunts of earlier releases."""

import json
import random
import shutil
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from support import ROOT, f32, leaf
from tapelaws import search
from tapelaws.backends.opening import Address
from tapelaws.checking.workers import Workers, workers
from tapelaws.formats.case_json import encode_case
from tapelaws.model.cases import Backward, Node, TapeCase
from tapelaws.searchers.hunt import Hunt
from tapelaws.searchers.hunt_trial import TrialSettings, trial_of
from tapelaws.searchers.moves import any_move, moved, tensors_of
from tapelaws.searchers.steering import Enough, Measured, climb

TAPE = TapeCase((leaf([1, -2, 0.5]), Node("tanh", (0,))), (Backward(1, f32([1, 2, 3])),))
SETTINGS = {"backend": "mutant:tanh_saturates_early", "command": None, "level": "correct", "steered": True}


def hunted(trials, laws=("op.tanh",), pool=None, folder=None, **settings):
    outcome = search.run(
        Hunt(trials, pool), {}, laws, None, folder=folder, trials=trials, **SETTINGS | settings
    )
    return [replace(trial, duration_ms=0) for trial in outcome.trials]


class Eager(Workers):
    """Like a cluster, it is given work as early as may be. It notes when, and does the work here."""

    are_remote = True

    def __init__(self):
        super().__init__()
        self.read, self.read_before = 0, []

    def submit(self, function):
        self.read_before.append(self.read)
        return partial(self._result_of, function)

    def _result_of(self, function):
        self.read += 1
        return function()


def test_moves_reach_every_tensor_and_keep_it_finite_and_in_shape():
    rng, changed = np.random.default_rng(0), set()
    huge = replace(TAPE, nodes=(leaf([3e38, -2, 0]), TAPE.nodes[1]))
    for amount in range(-32, 33):
        after = tensors_of(moved(huge, [any_move(huge, rng)], [amount]))
        assert [(x.shape, x.dtype, np.isfinite(x).all()) for x in after] == [((3,), np.float32, True)] * 2
        changed |= {(k, int((after[k] != x).sum())) for k, x in enumerate(tensors_of(huge))}
    assert changed >= {(0, 1), (0, 3), (1, 1), (1, 3)}


def test_a_climb_nears_a_peak_only_if_it_is_steered():
    def nearest(seed, steered):
        gaps = []

        def measure(case):
            if len(gaps) == 200:
                raise Enough
            gaps.append(float(abs(tensors_of(case)[0].astype(float) - 300).min()))
            return 1 / (1 + gaps[-1])

        with pytest.raises(Enough):
            climb([Measured(TAPE, 1 / 300)], measure, np.random.default_rng(seed), steered)
        return min(gaps)

    steered, blind = (np.median([nearest(seed, how) for seed in range(3)]) for how in (True, False))
    assert 5 * steered < blind


def test_a_trial_climbs_on_from_an_earlier_best_case():
    near = replace(TAPE, nodes=(leaf([1e-13, 2e-13, 3e-13]), Node("sqrt", (0,))))

    def gets_farther(seed, best):
        settings = TrialSettings("op.sqrt", 0, "correct", seed, 60, True, best, fresh_share=0.05)
        stats = trial_of(Address("mutant:sqrt_vjp_guarded", in_process=True), settings).stats
        return "cause" in stats or ("summit" in stats and stats["summit"]["distance"] > 0.6)

    bests = (None, {"case": encode_case(near), "distance": 0.55})
    anew, going_on = (sum(gets_farther(seed, best) for seed in range(3)) for best in bests)
    assert going_on >= anew + 2


def test_a_trial_is_given_the_higher_of_its_own_laws_last_best_cases():
    hunt, laws, settings = Hunt(20), ["op.div", "op.mul"], SETTINGS | {"seed": 0, "cases": 1}
    history = [search.TrialResult(stats={"summit": {"distance": d}}) for d in (9, 9, 3, 8, 2, 8, 9, 9)]
    work = hunt.propose(8, history[: hunt.horizon(8, laws, **settings)], {}, laws, **settings)
    assert work.args[1].best == {"distance": 3}


def test_trials_are_the_same_whenever_they_are_proposed_or_resumed(tmp_path):
    hunt = partial(hunted, laws=["op.div"], backend="mutant:div_by_reciprocal", seed=0, cases=9)
    whole = hunt(10)
    assert any("summit" in trial.stats for trial in whole[:6])
    assert hunt(10, pool=Eager()) == whole
    hunt(5, folder=tmp_path)
    assert hunt(10, folder=tmp_path) == whole


@pytest.mark.parametrize(("level", "law", "ahead"), [("bitwise", "value.neg", 12), ("correct", "op.neg", 4)])
def test_no_trial_waits_for_those_just_before_it(level, law, ahead):
    hunted(12, [law], pool := Eager(), level=level, seed=0, cases=1)
    assert pool.read_before == [max(index - ahead + 1, 0) for index in range(12)]


def test_a_worker_leaves_the_global_random_numbers_alone():
    distributed = pytest.importorskip("distributed")

    def is_undisturbed():
        from distributed import get_worker

        before, worker = random.getstate(), get_worker()
        worker.loop.add_callback(worker.heartbeat)
        time.sleep(0.6)
        return random.getstate() == before

    local = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with (
        distributed.LocalCluster(n_workers=1, threads_per_worker=1, **local) as cluster,
        workers(None, cluster.scheduler_address) as pool,
    ):
        assert pool.submit(is_undisturbed)()


@pytest.mark.parametrize(("version", "largest"), [(1, 0.88), (2, 0.86)])
def test_a_stored_hunt_reports_and_goes_on(cli, version, largest):
    shutil.copytree(ROOT / f"tests/stored/hunt-{version}", "h")
    hunt = [
        "hunt",
        "--backend",
        "mutant:div_by_logarithms",
        "--level",
        "correct",
        "--cases",
        10,
        "--out",
        "h",
    ]
    hunt += ["--law", "op.div", "--law", "op.mul"]
    report = f"5 trials, 50 cases: nothing found; the largest error used {largest} of its bound, in trial 0\n"
    assert cli(*hunt, "--trials", 5, "--json", "before.json") == (
        0,
        report,
        "h already holds these trials, so none was run\n",
    )
    cli(*hunt, "--trials", 12, "--json", "after.json")
    before, after = (json.loads(Path(name).read_text())["trials"] for name in ("before.json", "after.json"))
    assert after[:5] == before
    assert [trial["status"] for trial in after] == ["ok"] * 12

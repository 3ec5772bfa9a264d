import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest

from support import ROOT
from tapelaws import search
from tapelaws.formats.files import holding
from tapelaws.model import FileError, InvalidArgument, InvalidState
from tapelaws.search import Continue, Halt, TrialResult


class Counting:
    version = 1

    def compile(self, student, trainset, metric, **options):
        return student + len(trainset), {"anything": options}

    def init_session(self, student, trainset, metric, **options):
        return 0, None

    def step(self, state, index, student, trainset, metric, failing=(), end=99):
        if index in failing:
            raise KeyError(index)
        return (
            Halt("done")
            if index == end
            else Continue(state + 1, TrialResult(score=state % 3, candidate_program=[state]))
        )

    def serialize_state(self, state):
        return str(state).encode(), self.version

    def deserialize_state(self, blob, version):
        if version != self.version:
            raise search.VersionMismatch
        return int(blob)


def run(folder, searcher=None, trainset=(1, 2), student=0, **options):
    return search.run(searcher or Counting(), student, trainset, None, folder=folder, **options)


def test_compile_passes_options_and_stats_through():
    assert search.compile(Counting(), 1, [7, 8], None, a=1) == (3, {"anything": {"a": 1}})


@pytest.mark.parametrize(
    "arguments",
    [
        (Counting, 0, [], None),
        (object(), 0, [], None),
        (Counting(), None, [], None),
        (Counting(), 0, "text", None),
        (Counting(), 0, [], 3),
    ],
)
def test_compile_validates(arguments):
    with pytest.raises(InvalidArgument):
        search.compile(*arguments)


def test_the_callbacks_come_all_or_none():
    class Partial(Counting):
        step = serialize_state = None

    class Plain(Partial):
        init_session = deserialize_state = None

    with pytest.raises(search.NotCheckpointable, match="lacks step, serialize_state"):
        search.compile(Partial(), 0, [], None)
    assert search.compile(Plain(), 0, [], None)[0] == 0
    with pytest.raises(
        search.NotCheckpointable, match="init_session, step, serialize_state, deserialize_state"
    ):
        search.checkpointable(Plain())


def test_the_earliest_best_wins_and_a_halt_is_kept(tmp_path):
    outcome = run(tmp_path, end=7)
    assert (len(outcome.trials), outcome.best.trial_idx, outcome.halted) == (7, 2, "done")
    assert run(tmp_path, end=7) == outcome


def test_errors_are_recorded_up_to_the_limit(tmp_path):
    for _ in range(2):
        with pytest.raises(search.TooManyErrors, match="3 trials have failed, the last with KeyError: 4"):
            run(tmp_path, failing=[1, 2, 4], max_errors=2)
    trials = run(tmp_path, failing=[1, 2, 4], trials=6).trials
    assert [trial.candidate_program or trial.error_class for trial in trials] == [
        [0],
        "KeyError",
        "KeyError",
        [1],
        "KeyError",
        [2],
    ]


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"searcher": type("Other", (Counting,), {})()}, "searcher Counting, not Other"),
        ({"searcher": type("Counting", (Counting,), {"version": 2})()}, "state version 1"),
        ({"trainset": np.array([2, 1]).tolist()}, "another trainset"),
        ({"student": 1}, "another student"),
        ({"end": 5}, "end None, not 5"),
    ],
)
def test_resume_names_what_differs(tmp_path, changes, complaint):
    run(tmp_path, trials=2)
    with pytest.raises(search.ResumeMismatch, match=complaint):
        run(tmp_path, **changes)


def test_two_runs_cannot_hold_one_folder(tmp_path):
    with holding(tmp_path), pytest.raises(FileError, match="another run"):
        run(tmp_path, trials=1)


def test_a_checkpoint_writes_as_much_late_as_early(tmp_path, monkeypatch):
    statements, connect = [], sqlite3.connect

    def traced(*arguments, **settings):
        (database := connect(*arguments, **settings)).set_trace_callback(statements.append)
        return database

    monkeypatch.setattr(sqlite3, "connect", traced)
    written = []
    run(tmp_path, trials=60, on_trial=lambda _: written.append(sum(map(len, statements))))
    assert max(np.diff(written)) < 1.1 * min(np.diff(written))


def test_a_store_that_is_not_whole_is_refused(tmp_path):
    run(tmp_path, trials=3)
    for statement, complaint in (
        ("delete from trials where trial_idx = 1", "missing"),
        ("pragma user_version = 2", "format 2"),
    ):
        with closing(sqlite3.connect(tmp_path / "search.sqlite", isolation_level=None)) as database:
            database.execute(statement)
        with pytest.raises(InvalidState, match=complaint):
            run(tmp_path)
    (tmp_path / "search.sqlite").write_text("notes of my own, which must stay" * 9)
    with pytest.raises(InvalidState, match="damaged"):
        run(tmp_path)
    assert (tmp_path / "search.sqlite").read_text().startswith("notes")


def test_a_stored_search_of_format_1_goes_on(tmp_path):
    shutil.copy(ROOT / "tests/stored/search-1/search.sqlite", tmp_path)
    seen = []
    assert [trial.candidate_program for trial in run(tmp_path, trials=4, on_trial=seen.append).trials] == [
        [0],
        [1],
        [2],
        [3],
    ]
    assert seen[0].duration_ms == 1234


@pytest.mark.parametrize(
    ("callback", "answer", "complaint"),
    [("init_session", 0, "the planned trials"), ("step", Continue(0, TrialResult(score="1")), "not str")],
)
def test_a_malformed_answer_is_named(callback, answer, complaint):
    setattr(searcher := Counting(), callback, lambda *_: answer)
    with pytest.raises(InvalidArgument, match=complaint):
        run(None, searcher, trials=1)


def test_an_option_may_be_nan(tmp_path):
    assert [len(run(tmp_path, trials=n, end=np.nan).trials) for n in (1, 2)] == [1, 2]

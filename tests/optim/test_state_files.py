import gzip
import io
import itertools
import os
import random
import shlex
import shutil
import struct
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from support import ROOT, outside_data
from tapelaws import model
from tapelaws.engine import Parameter
from tapelaws.engine.optim import (
    SGD,
    Adagrad,
    Adam,
    AdamW,
    GradScaler,
    MultiOptimizer,
    NAdam,
    RAdam,
    RMSprop,
    schedules,
)
from tapelaws.formats import extras, state_files

KINDS = {
    "sgd": SGD,
    "adam": Adam,
    "adamw": AdamW,
    "rmsprop": RMSprop,
    "adagrad": Adagrad,
    "radam": RAdam,
    "nadam": NAdam,
}


def parameters(dtype=np.float32):
    return {
        name: Parameter(np.ones(shape, dtype)) for name, shape in {"w": (2, 3), "s": (), "b": (4,)}.items()
    }


def groups():
    first, *others = parameters().values()
    return [{"params": [first], "lr": 0.1}, {"params": others}]


def stepped(optimizer, times=2):
    for step in range(times):
        optimizer.apply_gradients(
            {n: np.full(w.shape, 2.0**-step, w.dtype) for n, w in optimizer.parameters.items()}
        )
    return optimizer


def stored(optimizer):
    return extras.encode(optimizer.snapshot())


NEEDING_EXTRAS = {
    "amsgrad": lambda: AdamW(parameters(), amsgrad=True),
    "centered": lambda: RMSprop(parameters(), centered=True),
    "groups": lambda: NAdam(groups()),
    "schedule": lambda: SGD(parameters(), lr=schedules.step_decay(0.5, 0.5, 3)),
    "tree": lambda: MultiOptimizer(
        [
            Adam(amsgrad=True),
            MultiOptimizer(
                [SGD(momentum=0.5), Adagrad(lr=schedules.cosine_decay(1, 9))], [lambda n, g: g.ndim]
            ),
        ],
        [lambda name, g: name == "w"],
        parameters(),
    ),
}


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", [*(f"{kind}.optim" for kind in (*KINDS, "scaler")), "adam.optim.gz"])
def test_each_sample_loads_and_saves_to_the_same_bytes(name):
    sample, kind = outside_data("fdlo") / name, name.split(".")[0]
    target = KINDS[kind](parameters()) if kind in KINDS else GradScaler()
    target.load(sample)
    target.save(name)
    unpack = gzip.decompress if name.endswith(".gz") else bytes
    assert unpack(Path(name).read_bytes()) == unpack(sample.read_bytes())
    assert [path.name for path in Path().iterdir()] == [name]


@pytest.mark.parametrize("kind", ["sgd", "adam", "adamw", "rmsprop", "scaler"])
def test_each_legacy_sample_migrates_in_place(cli, kind):
    shutil.copyfile(outside_data("fdlo") / f"legacy-{kind}.optim", "old")
    assert cli("state", "migrate", "old", "old", "--kind", kind)[0] == 0
    assert Path("old").read_bytes() == (outside_data("fdlo") / f"legacy-{kind}.migrated.optim").read_bytes()


def test_the_oldest_sgd_layout_gains_a_weight_decay_of_zero(cli):
    old = outside_data("fdlo") / "legacy-sgd-0.3.optim"
    assert cli("state", "migrate", old, "new.gz", "--kind", "SGD")[0] == 0
    expected = b"FDLO\1\0\0\0\1\0\0\0" + old.read_bytes()[:12] + bytes(8) + old.read_bytes()[12:]
    assert gzip.decompress(Path("new.gz").read_bytes()) == expected


def buffer(*elements, code=3, size=None):
    data = np.array(elements, "<f4").tobytes()
    return struct.pack("<BIqBQ", 1, 1, len(elements), code, len(data) if size is None else size) + data


def adam_file(version=1, tag=2, count=1, lr=0.02, m=None, steps=7, table=()):
    head = b"FDLO" + struct.pack("<IIId", version, tag, count, lr)
    tail = struct.pack("<qI", steps, len(table)) + b"".join(
        struct.pack("<dqq", 0.1, *group) for group in table
    )
    return head + (m or buffer(0.1, 0.2)) + buffer(0.3, 0.4) + tail


LEGACY_ADAM = struct.pack("<Idq", 1, 0.02, 7) + buffer(0.1, 0.2) + buffer(0.3, 0.4) + bytes(4)


def test_the_message_for_a_legacy_file_holds_the_command_that_fixes_it(cli):
    Path("-my old's").write_bytes(LEGACY_ADAM)
    optimizer = Adam([Parameter([1, 2])])
    with pytest.raises(model.InvalidState, match="no FDLO header") as error:
        optimizer.load("-my old's")
    assert cli(*shlex.split(str(error.value).partition("convert it: tapelaws")[2]))[0] == 0
    optimizer.load("-my old's")
    assert stored(optimizer) == (adam_file(), None)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (adam_file(version=2), "version 2 is newer"),
        (adam_file(tag=9), "unknown kind tag 9"),
        (stored(SGD([Parameter([1, 2])]))[0], "written by SGD, and cannot be loaded into Adam"),
        (stored(GradScaler())[0], "written by GradScaler"),
        (b"", "truncated"),
        (stored(NEEDING_EXTRAS["amsgrad"]())[1], "such as an extras file"),
        (adam_file()[:-2], "truncated: .* inside the group table"),
        (gzip.compress(adam_file())[:-9], "gzip data is truncated"),
        (adam_file() + b"xyz", "trailing bytes follow the 96 bytes"),
        (adam_file(count=2**32 - 1), "4294967295 parameters, and the limit is"),
        (adam_file(m=buffer(1, 2, size=2**62)), "4611686018427387904 bytes, which do not fit its shape"),
        (adam_file(m=buffer(1, 2, size=4)), "do not fit its shape"),
        (adam_file(m=buffer(1, 2, code=7)), "unknown dtype code 7"),
        (adam_file(m=buffer(1, 2, code=5)), "stored buffer is int32"),
        (adam_file(m=buffer(1, 2, 3)), r"shape \[2\], but its stored buffer is float32 of shape \[3\]"),
        (stored(Adam())[0], "for 0 parameters, but there are 1"),
        (adam_file(steps=-1), "step count of parameter 0 is -1"),
        (adam_file(lr=np.nan), "the stored one is nan"),
        (adam_file(table=[(0, 2)]), "group 0 runs from 0 to 2"),
        (adam_file(table=[(0, 1), (0, 1)]), "group 1 runs from 0"),
        (adam_file(table=[(0, 0)]), "cover 0 of 1"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refused_load_names_the_file_and_the_cause_and_changes_nothing(content, cause):
    optimizer = stepped(Adam([Parameter([1, 2])]))
    before = stored(optimizer)
    Path("bad.optim").write_bytes(content)
    with pytest.raises(model.Refusal, match=f"^bad.optim: .*{cause}"):
        optimizer.load("bad.optim")
    assert stored(optimizer) == before


@pytest.mark.parametrize(
    ("content", "kind", "cause"),
    [
        (adam_file(), "adam", "has the FDLO header already"),
        (LEGACY_ADAM, "radam", "RAdam had no state file before"),
        (LEGACY_ADAM, "sgd", "not a legacy sgd file"),
        (struct.pack("<dq", 1024, 17), "sgd", "not a legacy sgd file"),
        (LEGACY_ADAM, "lion", "unknown kind 'lion'"),
    ],
)
def test_a_refused_migration_leaves_the_file(cli, content, kind, cause):
    Path("old").write_bytes(content)
    status, _, error = cli("state", "migrate", "old", "old", "--kind", kind)
    assert (status, error.count("\n"), Path("old").read_bytes()) == (2, 1, content)
    assert cause in error


def test_a_stored_group_table_and_stored_options_replace_the_optimizers():
    Path("adam").write_bytes(adam_file(version=0, table=[(0, 0), (0, 1)]))
    optimizer = Adam([Parameter([1, 2])])
    optimizer.load("adam")
    assert (optimizer.lr, optimizer.step_count, stored(optimizer)[0]) == (
        0.1,
        7,
        adam_file(table=[(0, 0), (0, 1)]),
    )
    tuned, plain = RMSprop(parameters(), momentum=0.5, alpha=0.5), RMSprop(parameters())
    plain.restore(tuned.snapshot())
    assert stored(stepped(plain)) == stored(stepped(tuned))


@pytest.mark.parametrize("name", NEEDING_EXTRAS)
class TestWhatFdloCannotHold:
    def test_it_is_kept_beside_the_file_and_its_loss_is_noticed(self, name):
        saved, fresh = stepped(NEEDING_EXTRAS[name]()), NEEDING_EXTRAS[name]()
        saved.save("run.optim.gz")
        assert sorted(path.name for path in Path().iterdir()) == ["run.optim.gz", "run.optim.gz.extras"]
        fresh.load("run.optim.gz")
        assert stored(fresh) == stored(saved)
        Path("run.optim.gz.extras").unlink()
        with pytest.raises(model.StateMismatch, match="extras file is missing"):
            fresh.load("run.optim.gz")

    def test_a_stream_needs_a_second_one(self, name):
        saved, fresh = stepped(NEEDING_EXTRAS[name]()), NEEDING_EXTRAS[name]()
        main, more = io.BytesIO(), io.BytesIO()
        with pytest.raises(model.InvalidArgument, match="FDLO cannot hold"):
            saved.save(main)
        saved.save(main, extras=more)
        fresh.load(io.BytesIO(main.getvalue()), extras=io.BytesIO(more.getvalue()))
        assert stored(fresh) == stored(saved)

    def test_what_was_stored_with_format_1_still_loads(self, name):
        fresh = NEEDING_EXTRAS[name]()
        fresh.load(ROOT / "tests/stored/state-1" / f"{name}.optim")
        assert stored(fresh) == stored(stepped(NEEDING_EXTRAS[name]()))

    def test_damage_anywhere_is_an_error_or_harmless(self, name):
        optimizer, rng = stepped(NEEDING_EXTRAS[name]()), random.Random(0)
        main, more = before = stored(optimizer)
        for _ in range(400):
            parts = [bytearray(main), bytearray(more)]
            part = rng.choice(parts)
            at = rng.randrange(len(part))
            piece, end = rng.randbytes(1), rng.choice((at + 1, at + 1, len(part)))
            part[at:end] = piece
            try:
                optimizer.load(*map(io.BytesIO, parts))
            except (model.InvalidState, model.StateMismatch):
                continue
            finally:
                assert stored(optimizer) == before


def test_extras_from_another_save_are_refused():
    optimizer = stepped(NEEDING_EXTRAS["amsgrad"]())
    optimizer.save("a")
    stepped(optimizer).save("b")
    Path("a.extras").replace("b.extras")
    with pytest.raises(model.InvalidState, match="from another save"):
        optimizer.load("b")


def test_awkward_paths_work_or_are_refused_by_name():
    Adam().save("a" * 250)
    Adam().load("a" * 250)
    Path("loop").symlink_to("loop")
    for path in ("a" * 300, "loop/inside", "."):
        with pytest.raises(model.FileError, match="cannot write"):
            Adam(amsgrad=True).save(path)


def test_show(cli):
    stepped(NEEDING_EXTRAS["tree"]()).save("tree")
    status, output, _ = cli("state", "show", "tree")
    assert status == 0
    assert output.splitlines()[:4] == [
        "FDLO version 1, with a MultiOptimizer's tree in its extras file",
        "MultiOptimizer: 2 optimizers, 2 steps",
        "  Adam: 1 parameters, lr 0.001",
        "    parameter 0 'w': 2 steps, m float32 [2, 3], v float32 [2, 3], maximum float32 [2, 3]",
    ]
    assert "schedule of group 0: at step 2" in output
    Path("half").write_bytes(adam_file(m=struct.pack("<BIqBQ", 1, 1, 2, 2, 4) + bytes(4)))
    assert "m bfloat16 [2]" in cli("state", "show", "half")[1]


class Killed(BaseException):
    pass


def save_killed_at(moment, state, monkeypatch):
    """Dies at one of the renames and removals, after which nothing more reaches the disk."""
    moments = itertools.count()

    def dying(real):
        def act(*arguments, **options):
            if next(moments) >= moment:
                raise Killed
            return real(*arguments, **options)

        return act

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", dying(os.replace))
        patch.setattr(os, "unlink", dying(os.unlink))
        patch.setattr(os, "fsync", lambda descriptor: None)
        try:
            state_files.save(state, "run")
        except Killed:
            return True
    return False


@pytest.mark.slow
def test_two_saves_killed_at_any_moments_leave_a_whole_state(monkeypatch):
    # The last two differ from the second only in their extras.
    optimizers = [
        Adam(parameters()),
        SGD(lr=0.5),
        *(stepped(SGD(lr=lambda step: 0.5), times) for times in (1, 2)),
    ]
    states = [optimizer.snapshot() for optimizer in (*optimizers, stepped(NEEDING_EXTRAS["amsgrad"]()))]
    for old, new, newest in itertools.permutations(states, 3):
        for moments in itertools.product(range(8), range(0, 10, 2)):
            for path in Path().iterdir():
                path.unlink()
            assert not save_killed_at(99, old, monkeypatch)
            found = extras.encode(old)
            for moment, state in zip(moments, (new, newest), strict=True):
                killed = save_killed_at(moment, state, monkeypatch)
                allowed = [extras.encode(state), found] if killed else [extras.encode(state)]
                found = extras.encode(state_files.load("run"))
                assert found in allowed


SAVING_FOR_EVER = """
import numpy as np
from tapelaws.engine import Parameter
from tapelaws.engine.optim import Adam
optimizer = Adam([Parameter(np.zeros(50_000))], lr=lambda step: 0.1, amsgrad=True)
while True:
    optimizer.apply_gradients({"0": np.ones(50_000)})
    optimizer.save("run")
    print(flush=True)
"""


def test_kill_9_during_saves():
    for delay in range(8):
        with subprocess.Popen([sys.executable, "-c", SAVING_FOR_EVER], stdout=subprocess.PIPE) as process:
            process.stdout.readline()
            time.sleep(delay * 0.003)
            process.kill()
        state = state_files.load("run")
        assert state.kept[0].steps == state.schedules[0].position > 0
        assert (state.kept[0].buffers[1] == state.kept[0].buffers[2]).all()

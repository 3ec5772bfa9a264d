"""What makes the comparison fair: threads, stopped neighbours, and the measure of memory."""

import os
import sys
from contextlib import ExitStack, closing

import pytest

from tapelaws.backends.opening import Address
from tapelaws.bench import catalogue
from tapelaws.bench.contender import Contender
from tapelaws.bench.implementations import Entrant
from tapelaws.bench.measuring import Attempt

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")

TELLTALE = """
import os
from tapelaws.engine.devices import thread_count

class Telltale:
    run = None

    def hello(self):
        seen = {"cores": len(os.sched_getaffinity(0)), "engine": thread_count()}
        seen["omp"] = os.environ["OMP_NUM_THREADS"]
        return {"name": "telltale", "versions": {key: str(value) for key, value in seen.items()}}
"""


def test_an_implementation_has_the_threads_asked_for_and_is_stopped_between_requests(tmp_path, monkeypatch):
    (source := tmp_path / "telltale.py").write_text(TELLTALE)
    monkeypatch.setenv("TAPELAWS_THREADS", "7")
    monkeypatch.setenv("OMP_NUM_THREADS", "7")
    entrant = Entrant("telltale", address=Address(f"{source}:Telltale"))
    with closing(Contender(entrant, threads=1)) as contender, contender.session():
        assert contender.ask("open")[0] == {"cores": "1", "engine": "1", "omp": "1"}
        assert os.waitid(os.P_PID, contender._process.pid, os.WSTOPPED | os.WNOWAIT).si_code == os.CLD_STOPPED


@pytest.mark.parametrize("implementation", ["cpu", "numpy"])
def test_the_peak_is_the_inputs_and_the_result_whatever_ran_before(implementation):
    with closing(Contender(Entrant(implementation), threads=1)) as contender:
        for name, arrays in (("cells.add", 3), ("cells.relu", 2)):
            with ExitStack() as sessions:
                peak = Attempt(contender, catalogue.workloads("normal")[name], sessions).ask("peak_bytes")
            assert peak == pytest.approx(arrays * 4 * 3200**2, rel=0.06)

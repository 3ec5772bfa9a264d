"""How many times the cases a second of one worker two give, start-up and shut-down included.

`python ci/scaling.py [OPTION...]`, on an idle machine. The options go to `tapelaws hunt`. It also runs two
serial hunts at once, which shows what the machine allows: two cores may share a cache, a clock or a core.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

WANTED = 1.7
HUNT = [sys.executable, "-m", "tapelaws.cli", "hunt", "--trials", "162", *sys.argv[1:]]


def timed(jobs: int) -> tuple[float, list[dict[str, Any]]]:
    """The seconds that a new hunt takes, and its trials without their durations."""
    with tempfile.TemporaryDirectory() as scratch:
        report, started = Path(scratch, "hunt.json"), time.perf_counter()
        subprocess.run(
            [*HUNT, "--jobs", str(jobs), "--out", Path(scratch, "hunt"), "--json", report],
            env=os.environ | {"TAPELAWS_THREADS": "1"},
            stdout=subprocess.DEVNULL,
            check=True,
        )
        seconds = time.perf_counter() - started
        return seconds, [trial | {"duration_ms": 0} for trial in json.loads(report.read_text())["trials"]]


def main() -> int:
    (one, trials), (two, shared_trials) = timed(1), timed(2)
    if trials != shared_trials:
        sys.exit("two workers gave other trials than one")
    cases = sum(trial["stats"]["cases"] for trial in trials)
    for jobs, seconds in enumerate((one, two), 1):
        print(f"--jobs {jobs}: {cases} cases in {seconds:.1f} s, {cases / seconds:.0f} a second")
    print(f"two workers give {one / two:.2f} times one; {WANTED} is wanted", flush=True)
    with ThreadPoolExecutor() as pool:
        ceiling = sum(one / seconds for seconds, _ in pool.map(timed, (1, 1)))
    print(f"two serial hunts at once give {ceiling:.2f} times one")
    return 0 if one / two >= WANTED else 1


if __name__ == "__main__":
    sys.exit(main())

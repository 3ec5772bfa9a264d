"""Certifies the libraries of docs/frameworks.md, and keeps what the scoreboard shows in docs/certificates.

python ci/frameworks.py [NAME ...]

All of them take about 75 minutes of one core. `python ci/generate.py` then writes the tables.
"""

import json
import shlex
import subprocess
import sys
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parent.parent
KEPT, WHOLE = ROOT / "docs/certificates", ROOT / "build/certificates"
# A library that compiles for each shape, or has a Python object for each element, gets fewer cases.
RUNS = {
    "torch": "torch",
    "jax": "jax --scale 0.1",
    "mlx": "mlx",
    "tinygrad": "tinygrad --scale 0.05 --size small",
    "autograd": "autograd",
    "keras": "keras",
    "tfjs": "--command 'node examples/node/tfjs.js' --size small",
    "mygrad": "examples/mygrad_backend.py:backend --size small",
    "micrograd": "examples/micrograd_backend.py:backend --size small",
    "torch-foreach": "torch-foreach --law rule.* --law optimizer.*",
    "torch-fused": "torch-fused --law rule.* --law optimizer.*",
    "jax-jit": "jax-jit --scale 0.05 --size small",
}
MOST_CHARACTERS = 20_000
"""Of a case or a script. A longer one is not kept."""
ABOUT_THIS_MACHINE = ("  replay: ", "  add --judge ", "  script: ", '    File "')


def abridged(certificate: dict[str, Any]) -> str:
    """With a line for each finding and each law, so that a diff shows which have changed."""

    def finding(one: dict[str, Any]) -> dict[str, Any]:
        lines = (line for line in one["message"].splitlines() if not line.startswith(ABOUT_THIS_MACHINE))
        short = {
            key: one[key] if len(json.dumps(one[key])) <= MOST_CHARACTERS else None
            for key in ("case", "script")
        }
        others = {law: finding(other) for law, other in one.get("in_other_laws", {}).items()}
        return {"message": "\n".join(lines), **short, **({"in_other_laws": others} if others else {})}

    def law(one: dict[str, Any]) -> dict[str, Any]:
        dtypes = {
            dtype: {key: own[key] for key in ("status", "judged", "findings")}
            for dtype, own in one["dtypes"].items()
        }
        status = one["levels"]["correct"]["status"]
        return {"id": one["id"], "levels": {"correct": {"status": status}}, "dtypes": dtypes}

    keys = ("format", "kind", "seed", "scale", "size", "require", "passed", "cases", "versions", "summary")
    head = {key: certificate[key] for key in (*keys, "objections", "left_out", "conventions")}
    head["backend"] = {"name": certificate["backend"]["name"]}
    lists = {
        "findings": map(finding, certificate["findings"]),
        "laws": (law(one) for one in certificate["laws"] if one["cases"]),
    }
    parts = [f'"{key}": {json.dumps(value)}' for key, value in head.items()]
    parts += [f'"{key}": [\n' + ",\n".join(map(json.dumps, items)) + "\n]" for key, items in lists.items()]
    return "{\n" + ",\n".join(parts) + "\n}\n"


def keep(name: str) -> None:
    KEPT.mkdir(exist_ok=True)
    (KEPT / f"{name}.json").write_text(abridged(json.loads((WHOLE / f"{name}.json").read_text())))


def certify(name: str) -> None:
    options = ["--seed=0", f"--json={WHOLE / name}.json", f"--failures={WHOLE / name}"]
    command = [sys.executable, "-m", "tapelaws.cli", "certify", *shlex.split(RUNS[name]), *options]
    if subprocess.run(command, cwd=ROOT).returncode not in (0, 1):
        sys.exit(f"{name} could not be certified")


if __name__ == "__main__":
    for chosen in sys.argv[1:] or RUNS:
        certify(chosen)
        keep(chosen)

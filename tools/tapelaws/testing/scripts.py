"""Saves a failure as a script and its data, which need neither tapelaws nor the spec."""

import hashlib
import inspect
import pickle
import re
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import cloudpickle

from tapelaws.formats.files import write_atomically
from tapelaws.testing.cases import Case, Problem

_SCRIPT = '''"""Runs a kernel on one case. It exits with 1 while the kernel is wrong there."""

from __future__ import annotations

import importlib
import operator
import pickle
import sys
from pathlib import Path

import numpy as np
{imports}

{failure}

sys.path[:0] = {roots!r}
case = pickle.loads(Path(__file__).with_suffix(".pkl").read_bytes())
{kernel}


{functions}

outputs, gradients = differentiated(kernel, case["arguments"], case["cotangents"])
forms = [(tuple(y.shape), str(y.dtype).removeprefix("torch.")) for y in outputs]
is_wrong = len(forms) != len(case["forms"]) or any(a not in b for a, b in zip(forms, case["forms"]))
if is_wrong:
    print("the outputs have the shapes and dtypes", forms, "and not", [right[0] for right in case["forms"]])
for tensor, (name, expected, low, high) in zip([] if is_wrong else outputs + gradients, case["allowed"]):
    got = np.zeros(expected.shape) if tensor is None else numbers_of(tensor)
    wrong = np.argwhere(~((low <= got) & (got <= high) | np.isnan(low)))
    print(f"{{name}}: {{len(wrong)}} of {{got.size}} elements are wrong")
    for at in map(tuple, wrong[:5].tolist()):
        print(f"  at {{list(at)}}: got {{got[at]}}, expected {{expected[at]}} ({{low[at]}} to {{high[at]}})")
    is_wrong |= len(wrong) > 0
sys.exit(int(is_wrong))
'''
_NO_KERNEL = 'kernel = sys.exit("The kernel could not be saved. Import or define it on this line.")'


def save(
    problem: Problem,
    case: Case,
    expectations: Mapping[str, Any],
    failure: str,
    stem: Path,
    callers_globals: Mapping[str, Any],
) -> tuple[Path, str]:
    """The script, and what to know of its kernel. A digest ends its name, so no failure replaces another."""
    line, pickled = _kernel(problem.kernel, callers_globals)
    cotangents = [g and tuple(g) for g in case.cotangents]
    data = {"kernel": pickled, "arguments": case.arguments, "cotangents": cotangents, **expectations}
    text = _SCRIPT.format(
        imports=problem.framework.IMPORTS,
        failure="\n".join(f"# {_printable(part)}" for part in failure.split("\n")),
        roots=_roots(problem.kernel, callers_globals),
        kernel=line,
        functions="\n\n".join(map(inspect.getsource, problem.framework.COPIED)),
    )
    name = re.sub(r"[^A-Za-z0-9_]+", "_", stem.name).strip("_")[:60]
    script = stem.with_name(f"{name}_{hashlib.sha256(text.encode()).hexdigest()[:8]}.py")
    write_atomically(script.with_suffix(".pkl"), cloudpickle.dumps(data))
    write_atomically(script, text.encode())
    if line == _NO_KERNEL:
        return script, " (first put your kernel into it, since it cannot be pickled)"
    is_a_copy = pickled is not None and b"__main__" in pickled
    return script, " (it holds a copy of the kernel, which a fix will not change)" * is_a_copy


def _printable(line: str) -> str:
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in line)


def _kernel(kernel: Callable[..., Any], callers_globals: Mapping[str, Any]) -> tuple[str, bytes | None]:
    """By its name if it has one, so that the script runs the kernel as it is after a fix."""
    module = callers_globals.get("__name__", "__main__")
    for name in [name for name, x in callers_globals.items() if x is kernel and module != "__main__"][:1]:
        return f"kernel = getattr(importlib.import_module({module!r}), {name!r})", None
    if type(kernel).__module__ == "torch._ops":  # Importing the caller registers the op.
        return (
            f"importlib.import_module({module!r})\nkernel = operator.attrgetter({str(kernel)!r})(torch.ops)",
            None,
        )
    try:
        return 'kernel = pickle.loads(case["kernel"])', cloudpickle.dumps(kernel)
    except (pickle.PicklingError, TypeError, AttributeError, RuntimeError):
        return _NO_KERNEL, None


def _roots(kernel: Callable[..., Any], callers_globals: Mapping[str, Any]) -> list[str]:
    """Where the user's modules are imported from. pytest may import one that is not on the path."""
    roots = [
        str(Path(entry).absolute())
        for entry in sys.path
        if not entry.startswith((sys.prefix, sys.base_prefix))
    ]
    home = sys.modules.get(getattr(kernel, "__module__", None) or "")
    for names in (callers_globals, vars(home) if home else {}):
        if file := names.get("__file__"):
            depth = names["__name__"].count(".") + (Path(file).stem == "__init__")
            roots += map(str, Path(file).absolute().parents[depth:][:1])
    return list(dict.fromkeys(roots))

"""Runs cases as scripts. What goes into a bug report is therefore what was run."""

import re
import traceback
import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from importlib.metadata import version
from numbers import Number
from textwrap import indent
from types import CodeType, NoneType
from typing import Any

import numpy as np

from tapelaws.backends.foreign import Foreign, backends_own_code, described
from tapelaws.backends.frameworks import writing
from tapelaws.backends.frameworks.adapter import Adapter
from tapelaws.backends.plans import Plan
from tapelaws.backends.results import plain_result
from tapelaws.backends.support import LibraryTooOld
from tapelaws.formats.features import dtypes_in
from tapelaws.model.backend import Case, Hello, Result
from tapelaws.model.cases import TapeCase
from tapelaws.model.optimizer_cases import OptimizerCase, OptimizerResult
from tapelaws.model.refusals import Unavailable, Unsupported, our_own_code
from tapelaws.model.tensors import HALF_DTYPES, Array, numpy_dtype, widened_dtype

_SCRIPT = "<script>"
_UNKNOWN_ARGUMENT = re.compile("unexpected keyword argument|incompatible function arguments")


@lru_cache(maxsize=16)  # A case is run twice, to see whether it repeats.
def _compiled(source: str) -> CodeType:
    return compile(source, _SCRIPT, "exec")


def _is_missing_api(error: Exception) -> bool:
    """Whether a script's own line has named a function or an argument that the library does not have.

    The same errors from deeper in the library are its faults.
    """
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.name != "__getattr__"]
    if frames[-1].filename != _SCRIPT:
        return False
    if isinstance(error, AttributeError):
        # A None or a number in place of a tensor is a wrong result.
        return not isinstance(error.obj, NoneType | Number | Sequence)
    is_argument = isinstance(error, TypeError) and _UNKNOWN_ARGUMENT.search(str(error))
    return bool(is_argument) or isinstance(error, ImportError)


class Scripted(Foreign):
    def __init__(self, adapter: Adapter) -> None:
        self.adapter, self._globals = adapter, dict(adapter.given)
        # One function for each structure, so that a framework that compiles can keep what it compiled.
        self._function = lru_cache(maxsize=8)(self._defined)

    def greeting(self) -> Hello:
        try:
            exec(
                _compiled(f"import numpy as np\n{self.adapter.imports}\n{self.adapter.gradients}"),
                self._globals,
            )
            exec(_compiled("\n".join(self.adapter.derivatives.values())), self._globals)
        except Exception as error:
            needs = " and ".join(self.adapter.libraries)
            raise Unavailable(
                f"the backend {self.adapter.hello.name} needs {needs}: {described(error)}"
            ) from None
        versions = {
            library: version(library) for library in (*self.adapter.libraries, *self.adapter.beneath())
        }
        features = (*self.adapter.hello.features, *self.adapter.derivatives)
        return replace(
            self.adapter.hello,
            ops=("leaf", "constant", *self.adapter.ops) if self.adapter.ops else (),
            dtypes=tuple(filter(self._has, self.adapter.hello.dtypes)),
            features=features,
            versions=versions,
            arithmetic=self.adapter.arithmetic(),
        )

    def _has(self, dtype: str) -> bool:
        if dtype in HALF_DTYPES and self.adapter.trial:
            try:
                exec(_compiled(self.adapter.trial), {**self._globals, "x": np.ones(2, numpy_dtype(dtype))})
            except Exception:
                return False
        return True

    def answer(self, case: Case) -> Result:
        arrays: list[Array] = []

        def named(array: Array) -> str:
            arrays.append(array)
            return f"arrays[{len(arrays) - 1}].copy()"

        with our_own_code():
            plan, forward, body = self._written(case, named)
            scope = {**self._globals, "arrays": arrays, "forward": forward and self._function(forward)}
            code = _compiled(body)
        with backends_own_code():
            self._execute(code, scope)
            if plan:
                swept = plan.result(scope.get("outputs", []), scope.get("grads", [None] * len(plan.leaves)))
                return plan.with_derivatives(swept, scope.get("tangent"), scope.get("products"))
            return plain_result(OptimizerResult(scope["history"], scope.get("scales")), case)

    def _execute(self, body: CodeType, scope: dict[str, Any]) -> None:
        try:
            with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
                exec(body, scope)
        except Exception as error:
            if _is_missing_api(error) and not self.adapter.given:
                library = self.adapter.libraries[0]
                raise LibraryTooOld(
                    f"{library} {self.hello().versions[library]} lacks a call: {str(error).splitlines()[0]}"
                ) from None
            raise

    def script(self, case: Case) -> str:
        """It ends with `outputs` and `grads`, `tangent`, `products`, or the `history` of the parameters."""
        _, forward, body = self._written(case, writing.literal)
        functions = []
        if isinstance(case, TapeCase):
            sweeps = [self.adapter.gradients] * bool(case.steps or not case.directions)
            functions = [*sweeps, *map(self.adapter.derivatives.__getitem__, case.directions), forward]
        for_bfloat16 = "import ml_dtypes  # NumPy then knows bfloat16.\n" * ("bfloat16" in dtypes_in(case))
        parts = [
            f"{for_bfloat16}import numpy as np\n{self.adapter.imports}",
            self.adapter.given_as,
            *functions,
            body,
        ]
        return "\n\n".join(part.strip() for part in parts if part) + "\n"

    def _defined(self, source: str) -> Any:
        scope = dict(self._globals)
        exec(_compiled(source), scope)
        return scope["forward"]

    def _written(self, case: Case, name: writing.Naming) -> tuple[Plan | None, str, str]:
        """A tape's plan and its function `forward`, and then the statements that run the case."""
        if isinstance(case, TapeCase) and self.adapter.ops:
            plan = Plan.of(case, self.hello())
            forward, body = writing.forward(case, plan, self.adapter), writing.sweep(case, plan, name)
        elif isinstance(case, OptimizerCase):
            plan, forward, body = None, "", writing.steps(case, self.adapter, name)
        else:
            raise Unsupported(
                f"{self.adapter.hello.name} runs only {'tapes and ' * bool(self.adapter.ops)}optimizers"
            )
        widest = max(map(widened_dtype, dtypes_in(case)))
        context = self.adapter.for_dtype.get(widest)
        return plan, forward, f"with {context}:\n{indent(body, '    ')}" if context else body

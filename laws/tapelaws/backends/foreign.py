"""Other people's backends, whose word is checked before it is used."""

import json
import sys
import traceback
from collections.abc import Collection, Iterable, Mapping
from copy import deepcopy
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

from tapelaws.formats.answer_json import decode_answer, decode_hello
from tapelaws.formats.case_json import encode_case
from tapelaws.model.backend import FEATURES, Case, Hello, Result
from tapelaws.model.ops import OPS
from tapelaws.model.refusals import BackendFault, InvalidArgument, Refusal, Unavailable, no_such
from tapelaws.model.rules import DIALECTS, RULES
from tapelaws.model.shard_cases import LAYOUTS, ShardCase
from tapelaws.model.tensors import DTYPES
from tapelaws.playback.shards import on_disk

HINTS = ("compiles",)
"""Features that add nothing to a case, and only say how to be asked."""
_Listed: TypeAlias = tuple[Iterable[str], Collection[str]]
"""The names in a hello, and those that this release knows."""


class Foreign:
    """Subclasses say how to get the hello and an answer."""

    def greeting(self) -> Hello:
        raise NotImplementedError

    def answer(self, case: Case) -> Result:
        raise NotImplementedError

    def close(self) -> None:
        """Ends whatever it has started."""

    def hello(self) -> Hello:
        return self._hello

    @cached_property
    def _hello(self) -> Hello:
        try:
            return _checked(self.greeting())
        except Unavailable:
            raise
        except (Exception, SystemExit) as error:
            raise Unavailable(f"the backend did not complete hello: {described(error)}") from None

    def run(self, case: Any) -> Any:
        if isinstance(case, ShardCase) and "tokens" not in self.hello().features:
            with on_disk(case) as stored:
                return self._guarded(stored)
        return self._guarded(case)

    def _guarded(self, case: Case) -> Result:
        self.hello()
        try:
            return self.answer(case)
        except Refusal:
            raise
        except (Exception, SystemExit) as error:
            raise BackendFault(f"it raised {described(error)}{where_raised(error)}") from error


class InProcess(Foreign):
    """A Python object. If its hello is a dict, it is given cases as dicts too, like those of the pipe."""

    def __init__(self, backend: Any) -> None:
        self.backend, self._speaks_json = backend, False

    def greeting(self) -> Hello:
        said = self.backend.hello()
        self._speaks_json = not isinstance(said, Hello)
        return decode_hello(_as_json(said if self._speaks_json else vars(said)))

    def answer(self, case: Case) -> Result:
        if self._speaks_json:
            return decode_answer(_as_json(self.backend.run(encode_case(case))), case)
        # A copy, since a backend may well write into what it is given.
        result = self.backend.run(deepcopy(case))
        if not isinstance(result, Result):
            raise BackendFault(f"its answer is a {type(result).__name__}, and no result")
        return result


def described(error: BaseException) -> str:
    return str(error) if isinstance(error, Refusal) else f"{type(error).__name__}: {error}"


def where_raised(error: BaseException | None) -> str:
    """The innermost line that is neither ours nor NumPy's, and so most likely the user's."""
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__ if error else None))):
        code, package = frame.f_code, str(frame.f_globals.get("__name__")).partition(".")[0]
        if package not in ("tapelaws", "numpy") and code.co_filename.endswith(".py"):
            return f" ({Path(code.co_filename).name}, line {line}, in {code.co_name})"
    return ""


def _as_json(value: object) -> object:
    return json.loads(json.dumps(value))


def _checked(hello: Hello) -> Hello:
    """A misspelt name would silently leave something unchecked. Some may be ahead of this release, though."""
    exact = {
        "op": (hello.ops, OPS),
        "dialect": ([hello.dialect], DIALECTS),
        "rule": (hello.rules, RULES),
        "layout": (hello.layouts, LAYOUTS),
    }
    if complaints := _unknown(exact):
        raise InvalidArgument(complaints[0])
    open_ended: dict[str, _Listed] = {
        "dtype": (hello.dtypes, DTYPES),
        "feature": (hello.features, FEATURES + HINTS),
    }
    for rule, options in hello.rules.items():
        open_ended[f"option of {rule}"] = (options, ["lr", *RULES[rule].defaults])
    for complaint in _unknown(open_ended):
        print(f"tapelaws: not checked: {complaint}", file=sys.stderr)
    return hello


def _unknown(lists: Mapping[str, _Listed]) -> list[str]:
    return [
        no_such(what, name, known)
        for what, (names, known) in lists.items()
        for name in names
        if name not in known
    ]

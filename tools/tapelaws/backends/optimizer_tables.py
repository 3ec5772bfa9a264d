"""Makes a backend from a table of PyTorch, optax or Keras optimizers."""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import packages_distributions
from typing import Any

from tapelaws.backends.frameworks import for_keras, optax_steps, torch_steps
from tapelaws.backends.frameworks.adapter import Adapter
from tapelaws.backends.frameworks.scripts import Scripted
from tapelaws.backends.frameworks.spelling import Spelling, keywords, spelled, with_eps_written_out
from tapelaws.backends.signatures import keywords_of, spelling_of
from tapelaws.model.backend import Backend, Hello
from tapelaws.model.error_models import arithmetic_named
from tapelaws.model.optimizer_cases import OptimizerCase, RuleSpec, options_of
from tapelaws.model.optimizers import OPTIMIZERS, default_lr, full_options
from tapelaws.model.refusals import InvalidArgument, located, no_such

# Not the scaler, which would be PyTorch's own.
_OF_TORCH = tuple(feature for feature in torch_steps.FEATURES if feature != "scaler")
_FEATURES = {"torch": _OF_TORCH, "optax": optax_steps.FEATURES, "keras": for_keras.FEATURES}
_CONTEXTS = {"torch": torch_steps.CONTEXTS, "optax": optax_steps.CONTEXTS}


def from_optimizers(
    name: str,
    optimizers: Mapping[str, Callable[..., Any]],
    *,
    dialect: str | None = None,
    pinned: Mapping[str, Mapping[str, Any]] | None = None,
    names: Mapping[str, str | tuple[str, ...] | None] | None = None,
    dtypes: Sequence[str] = ("float32",),
    features: Sequence[str] | None = None,
    limits: Mapping[str, Any] | None = None,
    arithmetic: str = "ieee",
    device: str = "cpu",
) -> Backend:
    """`optimizers` has, for each of our optimizers that it implements, a subclass of PyTorch's or Keras's
    `Optimizer`, or a function like `optax.adam`. A `functools.partial` of one fixes some of its keywords.

    Its options are read from its signature, and each is always passed, so its own defaults do not matter.
    `names` gives the keyword of an option that is spelt in another way, or None to leave the option out.
    `dialect` is by default the library's, and `pinned` says where the optimizers depart from it, like
    `{"adam": {"shared_step_count": True}}`. `device` is PyTorch's. The rest is as in the hello.
    """
    if not isinstance(optimizers, Mapping) or not optimizers:
        raise InvalidArgument('expected optimizers by their names, like {"lion": Lion}')
    if not all(isinstance(own, Mapping) for own in (pinned or {}).values()):
        raise InvalidArgument('pinned has the options of each optimizer, like {"adam": {"eps": 1e-7}}')
    if not all(isinstance(keyword, str | tuple | list | None) for keyword in (names or {}).values()):
        raise InvalidArgument('names gives keywords, like {"eps": "epsilon"}; pinned gives values')
    makers = {rule: _Maker.of(rule, maker) for rule, maker in optimizers.items()}
    library, *others = dict.fromkeys(maker.library for maker in makers.values())
    if others:
        raise InvalidArgument(
            f"the optimizers of one backend share a library, and not {library} and {others[0]}"
        )
    hello = Hello(
        name,
        _listed(dtypes),
        features=_FEATURES[library] if features is None else _listed(features),
        dialect=dialect or library,
        limits=limits or {},
        arithmetic=arithmetic_named(arithmetic).name,
        pinned=pinned or {},
    )
    spellings = {rule: maker.spelling(hello.dialect, names or {}) for rule, maker in makers.items()}
    for option, keyword in (names or {}).items():
        if all(option not in ("lr", *OPTIMIZERS[rule].defaults) for rule in makers):
            raise InvalidArgument(
                no_such("option", option, [x for rule in makers for x in OPTIMIZERS[rule].defaults])
            )
        if keyword and all(own.get(option) != keyword for own in spellings.values()):
            raise InvalidArgument(f"none of the optimizers takes the keyword {keyword!r}")
    for rule, maker in makers.items():
        hello = maker.declared_in(hello, spellings[rule])
    imports = {"torch": torch_steps.IMPORTS.format(device=device), "optax": optax_steps.IMPORTS}
    packages = (packages_distributions().get(maker.module.partition(".")[0], ()) for maker in makers.values())
    adapter = Adapter(
        hello,
        tuple(dict.fromkeys([library, *(one for own in packages for one in own)])),
        imports.get(library, for_keras.IMPORTS),
        optimizer=partial(_source, hello, library, spellings),
        for_dtype=_CONTEXTS.get(library, {}),
        arithmetic=lambda: hello.arithmetic,
        given={_variable(rule): maker for rule, maker in optimizers.items()},
        given_as="\n".join(maker.definition() for maker in makers.values()),
    )
    return Scripted(adapter)


def _listed(names: Sequence[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


def _variable(rule: str) -> str:
    return f"make_{rule}"


def _source(hello: Hello, library: str, spellings: Mapping[str, Spelling], case: OptimizerCase) -> str:
    assert isinstance(case.spec, RuleSpec)
    spec, record = hello.as_pinned(case.spec), OPTIMIZERS[case.spec.rule]
    lr = spec.options.get("lr", default_lr(record, spec.dialect))
    options = with_eps_written_out({"lr": lr, **vars(options_of(spec))}, case.dtype)
    own, maker = spellings[spec.rule], _variable(spec.rule)
    passed = {name: options[name] for name in hello.rules[spec.rule] if (name, library) != ("lr", "optax")}
    text = keywords(spelled(passed, own))
    if library == "keras":
        return for_keras.STEPS.format(maker=maker, options=text)
    return (
        torch_steps.source(case, maker, text)
        if library == "torch"
        else optax_steps.source(case, maker, lr, text)
    )


@dataclass(frozen=True)
class _Maker:
    rule: str
    function: Any
    fixed: Mapping[str, Any]

    @staticmethod
    def of(rule: str, given: Any) -> "_Maker":
        if rule not in OPTIMIZERS:
            raise InvalidArgument(no_such("optimizer", str(rule), OPTIMIZERS))
        if not callable(given):
            raise InvalidArgument(
                f"{rule} needs the class or the function that makes the optimizer, like optax.adam, "
                f"and not a {type(given).__name__}"
            )
        return (
            _Maker(rule, given.func, given.keywords)
            if isinstance(given, partial)
            else _Maker(rule, given, {})
        )

    @property
    def module(self) -> str:
        return str(getattr(self.function, "__module__", ""))

    @property
    def library(self) -> str:
        bases = {base.__module__.partition(".")[0] for base in getattr(self.function, "__mro__", ())}
        takes_parameters = next(iter(keywords_of(self.function)), "") in ("params", "parameters")
        return "keras" if "keras" in bases else "torch" if "torch" in bases or takes_parameters else "optax"

    def spelling(self, dialect: str, names: Mapping[str, Any]) -> Spelling:
        record, theirs = OPTIMIZERS[self.rule], keywords_of(self.function)
        own = dict(spelling_of(record, full_options(record, dialect, {}), theirs))
        if self.library == "optax":
            own["lr"] = next(iter(theirs), "")
        for option, keyword in names.items():
            if keyword is None:
                own.pop(option, None)
            elif option in ("lr", *record.defaults) and theirs.keys() >= set(_parts(keyword)):
                own[option] = keyword
        if not own.get("lr") or own["lr"] in self.fixed:
            raise InvalidArgument(
                f'{self.rule} must take a learning rate: name its keyword, as in names={{"lr": "rate"}}'
            )
        return own

    def declared_in(self, hello: Hello, own: Spelling) -> Hello:
        """An option that a partial has fixed is pinned, and the others are listed."""
        free = tuple(name for name, keyword in own.items() if self.fixed.keys().isdisjoint(_parts(keyword)))
        values = {**keywords_of(self.function), **self.fixed}
        pins = {name: _read(keyword, values) for name, keyword in own.items() if name not in free}
        pins |= hello.pinned.get(self.rule, {})
        with located(self.rule):
            full_options(OPTIMIZERS[self.rule], hello.dialect, {k: x for k, x in pins.items() if k != "lr"})
        pinned = {**hello.pinned, self.rule: pins} if pins else hello.pinned
        return replace(hello, rules={**hello.rules, self.rule: free}, pinned=pinned)

    def definition(self) -> str:
        """For a script that runs without tapelaws."""
        name, variable = getattr(self.function, "__qualname__", ""), _variable(self.rule)
        if (
            self.module == "__main__"
            or getattr(sys.modules.get(self.module), name, None) is not self.function
        ):
            return f"{variable} = ...  # Define it as your adapter does."
        fixing = f"\nimport functools\n{variable} = functools.partial({variable}, {keywords(self.fixed)})"
        return f"from {self.module} import {name} as {variable}{fixing * bool(self.fixed)}"


def _parts(keyword: str | tuple[str, ...]) -> list[str]:
    return [keyword.lstrip("-")] if isinstance(keyword, str) else list(keyword)


def _read(keyword: str | tuple[str, ...], values: Mapping[str, Any]) -> Any:
    if isinstance(keyword, tuple):
        return tuple(values[part] for part in keyword)
    return -values[keyword[1:]] if keyword.startswith("-") else values[keyword]

"""From a recipe to a case: the arguments, the spec's tape on them, and the cotangents."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from types import ModuleType
from typing import Any

import numpy as np

from tapelaws.model.cases import Backward, TapeCase
from tapelaws.model.tensors import ALL_DTYPES, Array, finfo
from tapelaws.reference.backend import ReferenceBackend
from tapelaws.testing.arguments import as_array, flattened, is_generated, is_tensor, mapped
from tapelaws.testing.plan import Recipe
from tapelaws.testing.specs import Reading, read
from tapelaws.testing.values import CENTRED, DENSE, DISTRIBUTIONS, DOMAINS, Strided, laid_out, scale_like


@dataclass(frozen=True)
class Case:
    recipe: Recipe
    arguments: tuple[Any, ...]
    names: Sequence[str]
    """Of the generated ones."""
    distributions: Sequence[str]
    domains: Mapping[int, str]
    reading: Reading
    cotangents: Sequence[Strided | None]
    """For each output."""
    spec: Callable[..., Any]

    @property
    def is_random(self) -> bool:
        """Whether its rounding errors may be taken for independent."""
        recipe, drawn = self.recipe, self.distributions
        is_centred = bool(drawn) and {*drawn, recipe.cotangent} <= CENTRED and not self.domains
        return is_centred and recipe.layout in DENSE and not recipe.bits and not self.reading.has_users_data

    @property
    def tape(self) -> TapeCase:
        case, pairs = self.reading.case, zip(self.reading.outputs, self.cotangents, strict=True)
        passes = (Backward(y.node, g.values().astype(case.dtypes[y.node])) for y, g in pairs if g)
        return replace(case, steps=tuple(passes))

    @cached_property
    def specs_results(self) -> Sequence[Array | None]:
        """The outputs and gradients when the spec is simply run: by PyTorch, or else by our reference."""
        if not self.reading.is_in_pytorch:
            result = ReferenceBackend().run(self.tape)
            return [
                *(result.values[y.node] for y in self.reading.outputs),
                *(result.grads[k] for k in self.reading.leaves),
            ]
        from tapelaws.testing.in_torch import differentiated, tensor_of

        try:
            arguments = mapped(lambda x: tensor_of(x) if is_tensor(x) else x, self.arguments)
            outputs, grads = differentiated(self.spec, arguments, self.cotangents)
        except RuntimeError:  # PyTorch cannot differentiate every write in place that we can.
            return [None] * (len(self.reading.outputs) + len(self.reading.leaves))
        return [x if x is None else as_array(x) for x in (*outputs, *(grads or ()))]


@dataclass(frozen=True)
class Problem:
    """A kernel, its spec, and where their arguments come from."""

    kernel: Callable[..., Any]
    spec: Callable[..., Any]
    framework: ModuleType
    """`in_torch` or `in_jax`."""
    examples: Callable[[Mapping[str, Any], int], tuple[Any, ...]]
    """From the sizes and a seed."""
    names: Callable[[Sequence[Any]], list[str]]
    """From the examples, of each flattened one."""
    domains: Mapping[int, str] = field(default_factory=dict)
    """Of the generated arguments that may not lie just anywhere."""

    def case(self, recipe: Recipe) -> Case:
        examples, rng = self.examples(recipe.sizes, recipe.seed), np.random.default_rng(recipe.seed)
        drawn: list[str] = []

        def argument(example: Any) -> Any:
            if not is_generated(example):
                return self.framework.argument_of(example)
            position, like = len(drawn), as_array(example)
            drawn.append(_distribution_of(position, recipe))
            values = DISTRIBUTIONS[drawn[-1]](np.random.default_rng([recipe.seed, position]), like.shape)
            values = values * (scale_like(like) if recipe.is_scaled and drawn[-1] != "ones" else 1)
            values = DOMAINS[self.domains.get(position, "anywhere")](values)
            return self.framework.leaf_like(example, _rounded(values, like.dtype, recipe.bits))

        arguments = mapped(argument, examples)
        reading = read(self.spec, arguments)
        differentiable = [y for y in reading.outputs if y.dtype in ALL_DTYPES]
        chosen = differentiable if recipe.output is None else differentiable[recipe.output :][:1]
        cotangents = [
            laid_out(
                _rounded(DISTRIBUTIONS[recipe.cotangent](rng, y.shape), y.dtype, recipe.bits), recipe.layout
            )
            if any(y is one for one in chosen)
            else None
            for y in reading.outputs
        ]
        pairs = zip(self.names(examples), flattened(examples), strict=True)
        names = [name for name, (_, x) in pairs if is_generated(x)]
        return Case(recipe, arguments, names, drawn, self.domains, reading, cotangents, self.spec)


def _distribution_of(position: int, recipe: Recipe) -> str:
    if position in recipe.ones:
        return "ones"
    return recipe.values if recipe.only in (None, position) else "normal"


def _rounded(values: Array, dtype: Any, bits: int | None) -> Array:
    if bits:
        fractions, exponents = np.frexp(values)
        values = np.ldexp(np.rint(fractions * 2**bits), exponents - bits)
    largest = float(finfo(dtype).max)
    return np.asarray(np.clip(values, -largest, largest)).astype(dtype)

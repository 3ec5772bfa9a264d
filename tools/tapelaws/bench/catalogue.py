"""Every workload, at each size."""

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from functools import partial
from typing import Any, Literal, TypeVar

from tapelaws.bench.workloads import Formula, Gpt, Mlp, TorchModule, Update, Workload
from tapelaws.model.optimizers import BUILT_IN, OPTIMIZERS
from tapelaws.model.refusals import InvalidArgument, no_such
from tapelaws.model.tensors import Shape
from tapelaws.model.training_cases import Settings

SIZES = ("tiny", "small", "normal", "large")
T = TypeVar("T")


def workloads(size: str) -> dict[str, Workload]:
    families = (_graphs, _elements, _reductions, _products, _steps, _modules, _updates)
    return {workload.name: workload for family in families for workload in family(size)}


def chosen(size: str, globs: Sequence[str]) -> list[Workload]:
    known = workloads(size)
    for glob in globs:
        if not any(fnmatchcase(name, glob) for name in known):
            families = dict.fromkeys(f"{name.partition('.')[0]}.*" for name in known)
            raise InvalidArgument(no_such("workload", glob, [*known, *families]) + " (see --list)")
    return [known[name] for name in known if not globs or any(fnmatchcase(name, glob) for glob in globs)]


# A stored report knows a workload by its name and its description, so neither may change.
def chain(name: str, nodes: int, shape: Shape, timed: Literal["both", "backward"] = "both") -> Formula:
    what = "record and sweep" if timed == "both" else "backward alone,"
    about = f"{what} {nodes:,} " + (f"nodes of {_by(shape)} cells" if shape else "scalar nodes")
    # With factors this near 1, the gradient never decays into subnormals, which are slow on some processors.
    span = (1 - 2 / nodes, 1 - 1 / nodes)
    return Formula(name, about, partial(_chain, nodes), (shape, shape), timed, span, nodes, tolerance=1e-3)


def element_sweep(name: str, shape: Shape) -> Formula:
    about = f"sum(tanh(x * y + x) * y) and back, {_by(shape)}"
    return Formula(name, about, _summed_mixture, (shape, shape), "both", nodes=5)


def _graphs(size: str) -> Iterator[Workload]:
    nodes = _at(size, 20, 1000, 10_000, 10_000)
    yield chain("chain.scalars", nodes, ())
    yield chain("chain.small", nodes, (4,))
    yield chain("chain.backward", nodes, (4,), "backward")
    about = f"two leaves of 1,024 cells, each used {nodes // 2:,} times"
    shapes = ((1024,), (1024,))
    yield Formula(
        "graph.fan-out", about, partial(_fan_out, nodes), shapes, "both", nodes=nodes, tolerance=1e-3
    )


def _elements(size: str) -> Iterator[Workload]:
    square = _square(size)
    on, row = _by(square), square[1:]
    yield Formula("cells.add", f"x + y, {on}", _add, (square, square))
    yield Formula("cells.add-row", f"x + a row, {on}", _add, (square, row))
    for op in ("relu", "exp", "log", "tanh", "gelu", "softmax"):
        span = (0.01, 4) if op == "log" else (-3, 3)
        yield Formula(f"cells.{op}", f"{op}, {on}", partial(_op, op, {}), (square,), span=span)
    transpose = partial(_op, "transpose", {"axes": (1, 0)})
    yield Formula("cells.transpose", f"a transposed copy, {on}", transpose, (square,))
    yield Formula("cells.mixture", f"tanh(x * y + x) * y, {on}", _mixture, (square, square), nodes=4)
    yield element_sweep("cells.sweep", square)
    six = "((x * y + x) * x + y) * y + x"
    yield Formula("cells.arithmetic", f"{six}, {on}", _arithmetic, (square, square), nodes=6)
    about = f"sum({six}) and back, {on}"
    yield Formula("cells.arithmetic-sweep", about, _summed_arithmetic, (square, square), "both", nodes=7)


def _reductions(size: str) -> Iterator[Workload]:
    square = _square(size)
    extents = (("all", "all", (0, 1)), ("rows", "each row", (1,)), ("columns", "each column", (0,)))
    for op in ("sum", "max"):
        for name, of, axes in extents:
            function = partial(_op, op, {"axes": axes})
            yield Formula(f"reduce.{op}-{name}", f"{op} of {of}, {_by(square)}", function, (square,))


def _products(size: str) -> Iterator[Workload]:
    def product(name: str, a: Shape, b: Shape, transposed: bool = False, strict: bool = False) -> Formula:
        function = partial(_op, "matmul_nt", {}) if transposed else _matmul
        about = f"[{_by(a)}] @ [{_by(b)}]" + ".T" * transposed
        return Formula(f"matmul.{name}", about, function, (a, b), also_strict=strict)

    n = _at(size, 8, 64, 256, 1024)
    yield product("square-small", (n, n), (n, n))
    n = _at(size, 16, 256, 1024, 4096)
    yield product("square", (n, n), (n, n), strict=True)
    n, deep = _at(size, (4, 32), (32, 512), (128, 2048), (128, 2048))
    yield product("skinny-deep", (n, deep), (deep, n))
    n, tall = _at(size, (4, 32), (16, 2048), (32, 16_384), (32, 2**20))
    yield product("skinny-tall", (tall, n), (n, n))
    n = _at(size, 16, 512, 4096, 4096)
    yield product("batch-1", (1, n), (n, n))
    yield product("batch-1-nt", (1, n), (n, n), transposed=True)
    batch, n, deep = _at(size, (2, 8, 4), (8, 64, 16), (64, 128, 32), (96, 512, 64))
    yield product("batched", (batch, n, deep), (batch, deep, n))
    n = _at(size, 8, 128, 512, 512)
    about = f"sum(a @ b * c) and back, {n} x {n}"
    yield Formula("matmul.sweep", about, _weighted_product, ((n, n),) * 3, "both")


def _steps(size: str) -> Iterator[Workload]:
    batch, widths = (4, (12, 8, 8, 3)) if size == "tiny" else (128, (784, 256, 256, 10))
    about = f"batch {batch}, {'-'.join(map(str, widths))}, Adam"
    yield Mlp("step.mlp", about, batch, widths, also_strict=True)
    usual = (4, 128, 4, 16, 128, 256)
    yield _gpt("step.gpt", *_at(size, (1, 8, 2, 2, 4, 16), (2, 64, 4, 8, 32, 256), usual, usual))
    wide = (
        (1, 16, 2, 1, 4, 16),
        (1, 128, 4, 2, 64, 512),
        (2, 384, 6, 4, 256, 2048),
        (8, 768, 12, 16, 512, 8192),
    )
    yield _gpt("step.gpt-wide", *_at(size, *wide))


def _gpt(
    name: str, layers: int, width: int, heads: int, batch_size: int, context: int, vocab_size: int
) -> Gpt:
    # The learning rate is constant, and the limit is so low that every step clips.
    shared: dict[str, Any] = {"lr": 1e-4, "warmup_steps": 0, "schedule": "constant", "clip": 0.01}
    settings = Settings(0, layers, width, heads, context, batch_size, vocab_size, **shared)
    about = f"{layers} layer{'s' * (layers > 1)}, width {width}, {batch_size} x {context} tokens"
    return Gpt(name, about, settings, also_strict=True)


def _modules(size: str) -> Iterator[Workload]:
    usual = (4, 256, 8, 2, 2048), (8, 128)
    sizes, tokens = _at(
        size,
        ((1, 8, 2, 1, 16), (2, 4)),
        ((2, 64, 4, 2, 256), (8, 32)),
        usual,
        ((8, 768, 12, 4, 8192), (16, 512)),
    )
    about = f"a Llama of {sizes[0]} x {sizes[1]}, {_by(tokens)} tokens"
    yield TorchModule("convert.llama", about, "llama", sizes, tokens, sizes[-1])
    width, images = _at(
        size, (2, (2, 3, 8, 8)), (8, (8, 3, 16, 16)), (32, (32, 3, 32, 32)), (64, (256, 3, 32, 32))
    )
    yield TorchModule(
        "convert.cnn", f"a ResNet-8 of width {width}, {_by(images)}", "cnn", (width, 10), images, 10
    )
    if size in ("normal", "large"):
        yield TorchModule(
            "convert.distilgpt2", "distilgpt2, 4 x 128 tokens", "distilgpt2", (), (4, 128), 50_257
        )
        images = (4, 3, 224, 224)
        yield TorchModule("convert.resnet-50", f"ResNet-50, {_by(images)}", "resnet-50", (), images, 1000)


def _updates(size: str) -> Iterator[Workload]:
    elements, tensors = _at(size, (100, 3), (100_000, 100), (10**7, 1000), (10**7, 1000))
    options: dict[str, dict[str, Any]] = {
        "sgd": {"momentum": 0.9},
        "adamw": {"weight_decay": 0.1},
        "muon": {"adjust_lr_fn": "match_rms_adamw"},
    }
    matrices = {"adafactor": _square(size), "muon": _at(size, (8, 32), (64, 256), (256, 1024), (1024, 4096))}
    for name in BUILT_IN:
        shape = matrices.get(name, (elements,))
        about = f"{OPTIMIZERS[name].title}{' with momentum' * (name == 'sgd')}, "
        about += _by(shape) if name in matrices else f"{elements:,} parameters"
        yield Update(f"optimizer.{name}", about, name, options.get(name, {}), 1, shape)
    yield Update("optimizer.adam-many", f"Adam, {tensors:,} tensors of 256", "adam", {}, tensors, (256,))


def _at(size: str, *for_each_size: T) -> T:
    return for_each_size[SIZES.index(size)]


def _square(size: str) -> Shape:
    return (_at(size, 12, 320, 3200, 8192),) * 2


def _by(shape: Shape) -> str:
    return " x ".join(map(str, shape))


# Workloads are pickled for other processes, so their functions have names.


def _op(name: str, fields: dict[str, Any], ops: Any, *operands: Any) -> Any:
    return getattr(ops, name)(*operands, **fields)


def _add(ops: Any, x: Any, y: Any) -> Any:
    return x + y


def _matmul(ops: Any, a: Any, b: Any) -> Any:
    return a @ b


def _mixture(ops: Any, x: Any, y: Any) -> Any:
    return ops.tanh(x * y + x) * y


def _summed_mixture(ops: Any, x: Any, y: Any) -> Any:
    return ops.sum(_mixture(ops, x, y))


def _arithmetic(ops: Any, x: Any, y: Any) -> Any:
    return ((x * y + x) * x + y) * y + x


def _summed_arithmetic(ops: Any, x: Any, y: Any) -> Any:
    return ops.sum(_arithmetic(ops, x, y))


def _weighted_product(ops: Any, a: Any, b: Any, c: Any) -> Any:
    return ops.sum(a @ b * c)


def _chain(nodes: int, ops: Any, x: Any, factor: Any) -> Any:
    return ops.sum(ops.repeat(lambda y: y * factor + x, x, nodes // 2))


def _fan_out(nodes: int, ops: Any, x: Any, y: Any) -> Any:
    return ops.sum(ops.repeat(lambda total: total + x * y, x, nodes // 2))

"""PyTorch, eager or under `torch.compile`, with its attention kernel and its fused optimizers."""

from collections.abc import Callable, Mapping
from functools import partial
from types import SimpleNamespace
from typing import Any

import torch
from torch.nn import functional

from tapelaws.backends.frameworks.for_torch import FUSED
from tapelaws.bench.implementations.base import Implementation, Trial, repeat, sweep_trial
from tapelaws.bench.workloads import Formula, Gpt, Mlp, TorchModule, Update
from tapelaws.drivers.training import BETAS
from tapelaws.model.optimizers import OPTIMIZERS
from tapelaws.model.refusals import Unavailable, Unsupported
from tapelaws.model.tensors import Array
from tapelaws.model.training_cases import Settings

MOST_NODES_TO_COMPILE = 10
OPS = SimpleNamespace(
    **{op: getattr(torch, op) for op in ("relu", "exp", "log", "tanh")},
    gelu=partial(functional.gelu, approximate="tanh"),
    softmax=lambda x: x.softmax(-1),
    transpose=lambda x, axes: x.permute(axes).contiguous(),
    sum=lambda x, axes=None: x.sum(axes),
    max=lambda x, axes: x.amax(axes),
    matmul_nt=functional.linear,
    linear=functional.linear,
    repeat=repeat,
)


class TorchImplementation(Implementation):
    def __init__(self, device: str, compiles: bool) -> None:
        if device == "cuda" and not torch.cuda.is_available():
            raise Unavailable("this PyTorch cannot use a GPU")
        torch.set_float32_matmul_precision("highest")  # No TF32.
        self._device, self._compiles = device, compiles
        self._wait: Callable[[], object] = torch.cuda.synchronize if device == "cuda" else lambda: None

    def versions(self) -> dict[str, str]:
        return {"torch": str(torch.__version__)}

    def formula(self, workload: Formula) -> Trial:
        if self._compiles and workload.nodes == 1:
            raise Unsupported("there is nothing to fuse")
        if self._compiles and workload.nodes > MOST_NODES_TO_COMPILE:
            raise Unsupported("it would unroll the loop, and compile every node")
        inputs = [self._tensor(array, workload.timed != "forward") for array in workload.inputs()]
        function = self._compiled(lambda *inputs: workload.function(OPS, *inputs))

        def forward() -> Any:
            result = function(*inputs)
            self._wait()
            return result

        def record() -> Any:
            for tensor in inputs:
                tensor.grad = None
            return function(*inputs)

        if workload.timed == "forward":
            return Trial(forward, lambda result: [result.numpy(force=True)])
        return sweep_trial(workload, record, lambda _: [x.grad.numpy(force=True) for x in inputs], self._wait)

    def mlp(self, workload: Mlp) -> Trial:
        weights = [self._tensor(weight, True) for weight in workload.weights()]
        x, labels = map(self._tensor, workload.batch())
        loss = self._compiled(lambda x, labels: functional.cross_entropy(Mlp.logits(OPS, x, weights), labels))
        return self._training(lambda: loss(x, labels), torch.optim.Adam(weights, workload.lr, fused=True))

    def gpt(self, workload: Gpt) -> Trial:
        settings, batch = workload.settings, workload.batch()
        weights = {name: self._tensor(weight, True) for name, weight in workload.weights().items()}
        groups = [
            {"params": [weight for weight in weights.values() if weight.ndim == rank], "weight_decay": decay}
            for rank, decay in ((2, settings.weight_decay), (1, 0))
        ]
        loss = self._compiled(lambda ids, targets: _gpt_loss(settings, weights, ids, targets))
        return self._training(
            # The ids start on the host, as the engine's do.
            lambda: loss(*(torch.from_numpy(ids).to(self._device) for ids in batch)),
            torch.optim.AdamW(groups, settings.lr, BETAS, fused=True),
            lambda: torch.nn.utils.clip_grad_norm_(weights.values(), settings.clip, foreach=True),
        )

    def torchmodule(self, workload: TorchModule) -> Trial:
        if self._compiles and workload.is_published:
            raise Unsupported("it would take minutes to compile")
        module, batch = workload.module().to(self._device), list(map(self._tensor, workload.batch()))
        loss = self._compiled(module)
        return self._training(
            lambda: loss(*batch), torch.optim.AdamW(module.parameters(), workload.lr, fused=True)
        )

    def update(self, workload: Update) -> Trial:
        if not hasattr(torch.optim, title := OPTIMIZERS[workload.rule].title):
            raise Unsupported(f"PyTorch has no {title}")
        too_old = (self._device, workload.rule) == ("cuda", "adagrad") and torch.__version__ < "2.13"
        fused = workload.rule in FUSED and not too_old
        if self._compiles and fused:
            raise Unsupported("eager PyTorch has a fused kernel")
        parameters = [self._tensor(value, True) for value in workload.values()]
        for parameter, gradient in zip(parameters, workload.gradients(), strict=True):
            parameter.grad = self._tensor(gradient)
        rule = getattr(torch.optim, title)
        optimizer = rule(parameters, workload.lr, **workload.options, **({"fused": True} if fused else {}))
        update = self._compiled(optimizer.step)

        def step() -> None:
            update()
            self._wait()

        return Trial(step, lambda _: [parameter.numpy(force=True) for parameter in parameters])

    def _training(
        self, forward: Callable[[], Any], optimizer: Any, clip: Callable[[], object] = lambda: None
    ) -> Trial:
        def step() -> float:
            loss = forward()
            loss.backward()
            clip()
            optimizer.step()
            optimizer.zero_grad()
            return float(loss.item())  # This waits for a GPU, which works in order.

        return Trial(step)

    def _tensor(self, array: Array, requires_grad: bool = False) -> Any:
        return torch.tensor(array, device=self._device, requires_grad=requires_grad)

    def _compiled(self, function: Callable[..., Any]) -> Any:
        return torch.compile(function, dynamic=False) if self._compiles else function


def _gpt_loss(settings: Settings, w: Mapping[str, Any], ids: Any, targets: Any) -> Any:
    def linear(name: str, x: Any) -> Any:
        return functional.linear(x, w[f"{name}.weight"], w[f"{name}.bias"])

    def norm(name: str, x: Any) -> Any:
        return functional.layer_norm(x, [settings.width], w[f"{name}.weight"], w[f"{name}.bias"])

    def attention(block: int, x: Any) -> Any:
        by_head = [
            linear(f"{block}.{name}", x).view(*ids.shape, settings.heads, -1).transpose(1, 2)
            for name in ("query", "key", "value")
        ]
        mixed = functional.scaled_dot_product_attention(*by_head, is_causal=True)
        return linear(f"{block}.mix", mixed.transpose(1, 2).reshape(x.shape))

    x = (functional.embedding(ids, w["tokens"]) + w["positions"]).flatten(0, 1)
    for block in range(settings.layers):
        x = x + attention(block, norm(f"{block}.attention_norm", x))
        up = linear(f"{block}.up", norm(f"{block}.mlp_norm", x))
        x = x + linear(f"{block}.down", functional.gelu(up, approximate="tanh"))
    return functional.cross_entropy(linear("head", norm("norm", x)), targets.ravel())

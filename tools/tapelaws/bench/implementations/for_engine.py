"""Our engine on any device, or the reference, which has the same methods."""

from collections.abc import Callable
from typing import Any

from tapelaws.backends import load
from tapelaws.bench.implementations.base import Implementation, Methods, Trial, sweep_trial
from tapelaws.bench.workloads import Formula, Gpt, Mlp, TorchModule, Update
from tapelaws.drivers.training import Trainable, Trainer
from tapelaws.engine import _native, devices
from tapelaws.model.tensors import Array, Profile
from tapelaws.pytorch import convert

OPS = Methods()


class EngineImplementation(Implementation):
    def __init__(self, name: str, profile: Profile) -> None:
        backend = load(name)
        assert isinstance(backend, Trainable)
        self.kit, self._backend, self.name, self._profile = backend.kit, backend, name, profile
        self._wait: Callable[[], object] = _native.finish
        if name == "cuda":
            import cupy

            self._wait = cupy.cuda.Device(devices.gpu().index).synchronize

    def hardware(self) -> dict[str, str]:
        if self.name != "cuda":
            return {"instruction_set": devices.instruction_set()}
        import cupy

        return {"gpu": cupy.cuda.runtime.getDeviceProperties(devices.gpu().index)["name"].decode()}

    def new_tape(self, profile: Profile = "fast") -> Any:
        """In this implementation's profile, whichever is asked for, so that a `Trainer` can be timed in
        `strict`."""
        return self._backend.new_tape(self._profile)

    def formula(self, workload: Formula) -> Trial:
        held = self._constant if workload.timed == "forward" else self.kit.parameter
        inputs = [held(array) for array in workload.inputs()]

        def forward() -> Any:
            result = workload.function(OPS, *map(self.new_tape().constant, inputs))
            self._wait()
            return result

        def record() -> Any:
            for parameter in inputs:
                parameter.grad = None
            return workload.function(OPS, *map(self.new_tape().leaf, inputs))

        if workload.timed == "forward":
            return Trial(forward, lambda result: [result.value])
        return sweep_trial(workload, record, lambda _: [parameter.grad for parameter in inputs], self._wait)

    def mlp(self, workload: Mlp) -> Trial:
        weights = [self.kit.parameter(weight) for weight in workload.weights()]
        optimizer = self.kit.optimizer("adam", _named(weights), lr=workload.lr, dialect="torch")
        batch, labels = workload.batch()
        x = self._constant(batch)

        def sweep() -> float:
            """The tape ends with this call, so the optimizer can update the weights in place."""
            tape = self.new_tape()
            logits = workload.logits(OPS, tape.constant(x), [tape.leaf(weight) for weight in weights])
            loss = logits.cross_entropy(targets=labels)
            loss.backward()
            return float(loss.value)

        def step() -> float:
            loss = sweep()
            optimizer.step()
            optimizer.zero_grad()
            self._wait()
            return loss

        return Trial(step)

    def gpt(self, workload: Gpt) -> Trial:
        trainer, batch = Trainer(self, workload.settings, workload.weights()), workload.batch()

        def step() -> float:
            loss = trainer.step(*batch)
            self._wait()
            return loss

        return Trial(step)

    def torchmodule(self, workload: TorchModule) -> Trial:
        module, batch = workload.module(), workload.batch()
        model = convert(module, *batch, profile=self._profile, device=self.name)
        module.to("meta")  # The model has its own copy of the weights.
        optimizer = self.kit.optimizer("adamw", model.parameters, lr=workload.lr, dialect="torch")

        def step() -> float:
            loss = model(*batch)
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            self._wait()
            return float(loss)

        return Trial(step)

    def update(self, workload: Update) -> Trial:
        parameters = [self.kit.parameter(value) for value in workload.values()]
        for parameter, gradient in zip(parameters, workload.gradients(), strict=True):
            parameter.grad = gradient
        options = {"lr": workload.lr, "dialect": "torch", **workload.options}
        optimizer = self.kit.optimizer(workload.rule, _named(parameters), **options)

        def step() -> None:
            optimizer.step()
            self._wait()

        return Trial(step, lambda _: [parameter.value for parameter in parameters])

    def _constant(self, array: Array) -> Any:
        """The engine copies an array to each tape, but not a parameter. The reference takes only arrays."""
        return array if self.name == "reference" else self.kit.parameter(array)


def _named(parameters: list[Any]) -> dict[str, Any]:
    return {str(k): parameter for k, parameter in enumerate(parameters)}

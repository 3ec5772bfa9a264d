"""A whole step of `tapelaws train`: forward, backward, clipping, the update, and reading the loss."""

import numpy as np
import pytest

from tapelaws import backends
from tapelaws.model.training_cases import Settings
from tapelaws.playback import gpt
from tapelaws.playback.training import BETAS, Trainer

# The rate is constant to all intents, and the limit is so low that every step clips.
SHARED = {"lr": 1e-4, "warmup_steps": 0, "schedule_steps": 10**9, "clip": 0.01}
SIZES = {
    "small": Settings(layers=4, width=128, heads=4, batch_size=16, context=128, vocab_size=256, **SHARED),
    "large": Settings(layers=8, width=768, heads=12, batch_size=16, context=512, vocab_size=8192, **SHARED),
}


class TorchTrainer:
    """The same model in eager PyTorch, with its attention kernel and its fused Adam."""

    def __init__(self, torch, device, settings, weights):
        self.torch, self.device, self.settings = torch, device, settings
        self.w = {name: torch.tensor(w, device=device, requires_grad=True) for name, w in weights.items()}
        groups = [
            {"params": [w for w in self.w.values() if w.ndim == rank], "weight_decay": decay}
            for rank, decay in ((2, settings.weight_decay), (1, 0))
        ]
        self.optimizer = torch.optim.AdamW(groups, settings.lr, BETAS, fused=True)

    def logits(self, ids):
        functional, w, settings = self.torch.nn.functional, self.w, self.settings

        def linear(name, x):
            return functional.linear(x, w[f"{name}.weight"], w[f"{name}.bias"])

        def norm(name, x):
            return functional.layer_norm(x, [settings.width], w[f"{name}.weight"], w[f"{name}.bias"])

        def attention(block, x):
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
        return linear("head", norm("norm", x))

    def step(self, inputs, targets):
        inputs, targets = (self.torch.from_numpy(ids).to(self.device) for ids in (inputs, targets))
        loss = self.torch.nn.functional.cross_entropy(self.logits(inputs), targets.ravel())
        loss.backward()
        self.torch.nn.utils.clip_grad_norm_(self.w.values(), self.settings.clip)
        self.optimizer.step()
        self.optimizer.zero_grad()
        return loss.item()


@pytest.mark.parametrize(("size", "rounds"), [("small", 40), ("large", 10)])
def test_step(measure, torch, device, size, rounds):
    if size == "large" and device != "cuda":
        pytest.skip("the large model is only for timing a GPU")
    settings = SIZES[size]
    weights = gpt.initial_weights(settings)
    ours = Trainer(backends.load(device), settings, weights)
    theirs = TorchTrainer(torch, device, settings, weights)
    tokens = (settings.batch_size, settings.context)
    batch = np.random.default_rng(0).integers(settings.vocab_size, size=(2, *tokens))

    our_losses, their_losses = ([trainer.step(*batch) for _ in range(4)] for trainer in (ours, theirs))
    np.testing.assert_allclose(our_losses, their_losses, rtol=1e-4)
    np.testing.assert_allclose(np.diff(our_losses), np.diff(their_losses), rtol=0.01)
    model = f"{settings.layers} layers, width {settings.width}, {tokens[0]} x {tokens[1]} tokens"
    measure(f"GPT step, {model}", lambda: ours.step(*batch), lambda: theirs.step(*batch), rounds)

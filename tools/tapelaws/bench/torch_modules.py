"""Models as people write them in PyTorch, for `convert`. Each takes inputs and labels, and gives the loss."""

from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

Module: Any = nn.Module


class RmsNorm(Module):  # type: ignore[misc]
    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(width))

    def forward(self, x: Any) -> Any:
        return self.weight * (x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6))


class LlamaBlock(Module):  # type: ignore[misc]
    def __init__(self, width: int, heads: int, groups: int) -> None:
        super().__init__()
        self.head_width, hidden = width // heads, 8 * (width // 3)
        self.attention_norm, self.mlp_norm = RmsNorm(width), RmsNorm(width)
        self.query, self.mix = (nn.Linear(width, width, bias=False) for _ in range(2))
        self.key, self.value = (nn.Linear(width, groups * self.head_width, bias=False) for _ in range(2))
        self.gate, self.up = (nn.Linear(width, hidden, bias=False) for _ in range(2))
        self.down = nn.Linear(hidden, width, bias=False)

    def forward(self, x: Any, cos: Any, sin: Any) -> Any:
        def rotated(y: Any) -> Any:
            first, second = y.chunk(2, -1)
            return y * cos + torch.cat([-second, first], -1) * sin

        normed = self.attention_norm(x)
        q, k, v = (
            project(normed).unflatten(-1, (-1, self.head_width)).transpose(1, 2)
            for project in (self.query, self.key, self.value)
        )
        mixed = functional.scaled_dot_product_attention(
            rotated(q), rotated(k), v, is_causal=True, enable_gqa=True
        )
        x = x + self.mix(mixed.transpose(1, 2).flatten(2))
        normed = self.mlp_norm(x)
        return x + self.down(functional.silu(self.gate(normed)) * self.up(normed))


class Llama(Module):  # type: ignore[misc]
    def __init__(self, layers: int, width: int, heads: int, groups: int, vocab_size: int) -> None:
        super().__init__()
        self.head_width, self.tokens = width // heads, nn.Embedding(vocab_size, width)
        self.blocks = nn.ModuleList(LlamaBlock(width, heads, groups) for _ in range(layers))
        self.norm, self.head = RmsNorm(width), nn.Linear(width, vocab_size, bias=False)
        self.tokens.weight = self.head.weight

    def forward(self, ids: Any, labels: Any) -> Any:
        frequencies = 10_000 ** -(torch.arange(0, self.head_width, 2, device=ids.device) / self.head_width)
        angles = torch.outer(torch.arange(ids.shape[1], device=ids.device), frequencies).repeat(1, 2)
        x, cos, sin = self.tokens(ids), angles.cos(), angles.sin()
        for block in self.blocks:
            x = block(x, cos, sin)
        return functional.cross_entropy(self.head(self.norm(x)).flatten(0, 1), labels.flatten())


def _normed_conv(inputs: int, outputs: int, kernel: int, stride: int = 1) -> Any:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False), nn.BatchNorm2d(outputs)
    )


class ResidualBlock(Module):  # type: ignore[misc]
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.first, self.second = (
            _normed_conv(inputs, outputs, 3, outputs // inputs),
            _normed_conv(outputs, outputs, 3),
        )
        self.shortcut = nn.Identity() if inputs == outputs else _normed_conv(inputs, outputs, 1, 2)

    def forward(self, x: Any) -> Any:
        y = self.second(self.first(x).relu_())
        y += self.shortcut(x)
        return y.relu_()


class ResidualCnn(Module):  # type: ignore[misc]
    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        blocks = [
            ResidualBlock(width * inputs, width * outputs) for inputs, outputs in ((1, 1), (1, 2), (2, 4))
        ]
        self.body = nn.Sequential(_normed_conv(3, width, 3), nn.ReLU(), *blocks, nn.AdaptiveAvgPool2d(1))
        self.head = nn.Linear(4 * width, classes)

    def forward(self, images: Any, labels: Any) -> Any:
        return functional.cross_entropy(self.head(self.body(images).flatten(1)), labels)


class LossOf(Module):  # type: ignore[misc]
    """A model of `transformers`."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, inputs: Any, labels: Any) -> Any:
        return self.model(inputs, labels=labels).loss


def _distilgpt2() -> Any:
    from transformers import GPT2Config, GPT2LMHeadModel

    config = GPT2Config(n_layer=6, resid_pdrop=0, embd_pdrop=0, attn_pdrop=0, use_cache=False)
    return LossOf(GPT2LMHeadModel(config))


def _resnet_50() -> Any:
    from transformers import ResNetConfig, ResNetForImageClassification

    model = ResNetForImageClassification(ResNetConfig(num_labels=1000))
    for name, weight in model.named_parameters():
        if name.endswith("layer.2.normalization.weight"):
            nn.init.constant_(weight, 0.1)  # At 1, a rounding changes the gradient by more than is checked.
    return LossOf(model)


ARCHITECTURES: dict[str, Any] = {
    "llama": Llama,
    "cnn": ResidualCnn,
    "distilgpt2": _distilgpt2,
    "resnet-50": _resnet_50,
}


def built(architecture: str, *sizes: int) -> Any:
    """Its matrices and kernels are NumPy's, since PyTorch's random numbers depend on the processor."""
    module, generator = ARCHITECTURES[architecture](*sizes), np.random.default_rng(0)
    with torch.no_grad():
        for weight in module.parameters():
            if weight.ndim > 1:
                weight.copy_(torch.from_numpy(generator.random(weight.shape, np.float32) - 0.5))
                weight *= 2 * weight[0].numel() ** -0.5
            elif weight.min() != weight.max():
                weight.zero_()
    return module.train()

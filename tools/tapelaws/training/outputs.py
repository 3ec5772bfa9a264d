"""What a run leaves for people: its losses as a table and a plot, and a sample of text."""

import io
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tapelaws.backends import load
from tapelaws.drivers.gpt import random_fractions
from tapelaws.drivers.training import Trainable, Trainer
from tapelaws.formats.files import write_atomically
from tapelaws.model.refusals import Unavailable
from tapelaws.shards.tokenizers import BYTE_IDS, BYTES, load_tokenizer
from tapelaws.training.data import Data

OUTPUTS = ("loss.csv", "loss.png", "sample.txt")
SAMPLE_TOKENS = 400
TEMPERATURE = 0.8
SPANS_IN_A_PLOT = 40
"""The running mean is over one such share of the steps."""
MOST_MARKED_STEPS = 19


def write_outputs(folder: Path, trainer: Trainer, data: Data, losses: Sequence[float]) -> None:
    table = "".join(f"{step},{np.float32(loss)!s}\n" for step, loss in enumerate(losses, 1))
    sample = _text_of(_sample(trainer, data), data)
    contents = (f"step,loss\n{table}".encode(), _plot(losses), sample.encode())
    for name, content in zip(OUTPUTS, contents, strict=True):
        write_atomically(folder / name, content)


def _plot(losses: Sequence[float]) -> bytes:
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

    figure, steps = Figure(figsize=(7, 4), dpi=120, layout="constrained"), np.arange(1, len(losses) + 1)
    axes = figure.add_subplot(xlabel="step", ylabel="loss (nats a token)", title="Training loss")
    span = len(losses) // SPANS_IN_A_PLOT
    style = ".-" if len(losses) <= MOST_MARKED_STEPS else "-"
    axes.plot(steps, losses, style, linewidth=0.8, alpha=0.4 if span > 1 else 1, label="each step")
    if span > 1:
        totals = np.cumsum([0, *losses])
        means = (totals[span:] - totals[:-span]) / span
        axes.plot(steps[span - 1 :] - (span - 1) / 2, means, color="C0", label=f"mean of {span} steps")
        axes.legend()
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.grid(alpha=0.3)
    image = io.BytesIO()
    figure.savefig(image, format="png")
    return image.getvalue()


def _sample(trained: Trainer, data: Data) -> list[int]:
    """It goes on from the data's first token. Every backend has the same bits, so the quickest makes it."""
    cpu, settings = load("cpu"), trained.settings
    assert isinstance(cpu, Trainable)
    model = Trainer(cpu, settings, trained.weights())
    ids = [int(next(data.reader(settings)).inputs[0, 0])]
    for fraction in random_fractions(settings.seed, "sample", SAMPLE_TOKENS):
        window = np.array([ids[-settings.context :]])
        last = model.logits(window).slice(0, window.size - 1, window.size)
        cumulative = np.cumsum((last / TEMPERATURE).softmax().value, dtype=np.float64)
        drawn = int(np.searchsorted(cumulative, fraction * cumulative[-1], side="right"))
        ids.append(min(drawn, settings.vocab_size - 1))
    return ids


def _text_of(ids: list[int], data: Data) -> str:
    """The ids as numbers, where their tokenizer is not known or not at hand."""
    if data.tokenizer == BYTES:
        return bytes(min(token, BYTE_IDS - 1) for token in ids).decode(errors="replace") + "\n"
    try:
        if data.tokenizer:
            return f"{load_tokenizer(data.tokenizer).decode(ids)}\n"
    except Unavailable as error:
        print(f"the sample is written as ids: {error}", file=sys.stderr)
    return " ".join(map(str, ids)) + "\n"

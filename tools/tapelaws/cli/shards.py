"""Write or describe token shards."""

import argparse
from pathlib import Path

from tapelaws.cli.arguments import add_layout, folder, positive
from tapelaws.shards.corpus import open_corpus
from tapelaws.shards.tokenizers import BYTES
from tapelaws.shards.writer import make_shards


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(title="actions", metavar="ACTION", dest="action", required=True)
    text = "turn text files into shards of u32 tokens"
    make = actions.add_parser("make", help=text, description=text)
    make.add_argument(
        "texts", nargs="+", type=Path, metavar="TEXT", help="text files, which follow each other"
    )
    make.add_argument(
        "--out", required=True, type=folder, metavar="DIR", help="a folder that holds no shards yet"
    )
    make.add_argument(
        "--tokenizer",
        default=BYTES,
        metavar="NAME",
        help="a Hugging Face name or tokenizer.json (default: bytes)",
    )
    make.add_argument(
        "--shard-tokens",
        type=positive,
        default=10**8,
        metavar="N",
        help="the most in a shard (default: 10^8)",
    )
    text = "describe a shard, or a folder of them"
    info = actions.add_parser("info", help=text, description=text)
    info.add_argument("path", type=Path, metavar="PATH", help="a shard, or a folder of them")
    add_layout(info)


def execute(options: argparse.Namespace) -> int:
    if options.action == "make":
        make_shards(options.texts, options.out, options.tokenizer, options.shard_tokens)
    corpus = (
        open_corpus(options.out) if options.action == "make" else open_corpus(options.path, options.layout)
    )
    layouts = ", ".join(sorted({shard.layout for shard in corpus.shards}))
    print(f"shards: {len(corpus.shards)}\ntokens: {sum(shard.tokens for shard in corpus.shards)}")
    print(f"layout: {layouts} ({corpus.evidence})")
    if corpus.tokenizer:
        print(f"vocabulary: {corpus.vocab_size} ids, of the tokenizer {corpus.tokenizer!r}")
    for shard in corpus.shards:
        print(f"  {shard.path.name!r}: {shard.tokens} tokens of {shard.dtype.name}")
    return 0

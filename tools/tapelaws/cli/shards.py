"""Write or describe token shards."""

import argparse
from pathlib import Path

from tapelaws.cli.arguments import Parser, add_layout, folder, positive
from tapelaws.shards.corpus import open_corpus
from tapelaws.shards.tokenizers import BYTES
from tapelaws.shards.writer import make_shards


def add_arguments(parser: Parser) -> None:
    actions = parser.add_subparsers(title="actions", metavar="ACTION", dest="action", required=True)
    text = "turn text files into shards of u32 tokens"
    make = actions.add_parser("make", help=text, description=text)
    make.add("texts TEXT", "text files, which follow each other", Path, nargs="+")
    make.add("--out DIR", "a folder that holds no other shards", folder, required=True)
    make.add("--tokenizer NAME", "a Hugging Face name or tokenizer.json", default=BYTES)
    make.add("--shard-tokens N", "the most in a shard", positive, 10**8)
    text = "describe a shard, or a folder of them"
    info = actions.add_parser("info", help=text, description=text)
    info.add("path PATH", "a shard, or a folder of them", Path)
    add_layout(info)


def execute(options: argparse.Namespace) -> int:
    if options.action == "make":
        make_shards(options.texts, options.out, options.tokenizer, options.shard_tokens)
        corpus = open_corpus(options.out)
    else:
        corpus = open_corpus(options.path, options.layout)
    layouts = ", ".join(sorted({shard.layout for shard in corpus.shards}))
    print(f"shards: {len(corpus.shards)}\ntokens: {sum(shard.tokens for shard in corpus.shards)}")
    print(f"layout: {layouts} ({corpus.evidence})")
    if corpus.tokenizer:
        print(f"vocabulary: {corpus.vocab_size} ids, of the tokenizer {corpus.tokenizer!r}")
    for shard in corpus.shards:
        print(f"  {shard.path.name!r}: {shard.tokens} tokens of {shard.dtype.name}")
    return 0

"""Write test vectors with their bounds, for a project in any language to check without Python."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from tapelaws.backends.foreign import checked_hello, unknown_names
from tapelaws.backends.importing import load_extensions
from tapelaws.checking.notation import counted
from tapelaws.cli.arguments import Parser, add_amounts, add_load, folder, positive
from tapelaws.cli.sessions import printable, running_laws, warn
from tapelaws.formats.answer_json import decode_hello
from tapelaws.formats.files import is_there, read_text, require_writable, write_atomically
from tapelaws.formats.json_text import parse_json
from tapelaws.model.backend import Hello
from tapelaws.model.refusals import InvalidArgument, located
from tapelaws.model.tensors import ALL_DTYPES

if TYPE_CHECKING:
    from tapelaws.checking.examining import Plan


def add_arguments(parser: Parser) -> None:
    parser.add("--out DIR", "the folder, which gets a LAW.jsonl for each law", folder, required=True)
    parser.add("--law GLOB", "only laws like 'op.*'", default=[])
    dtypes = "only this dtype (default: float32 and float64, or those of --hello)"
    parser.add("--dtype DTYPE", dtypes, default=[], choices=ALL_DTYPES)
    parser.add("--seed N", "another seed gives other numbers", int, 0)
    parser.add("--hello F", "only the cases for a library that this JSON file describes", Path)
    add_amounts(parser, "small")
    add_load(parser)
    parser.add("--jobs N", "work in N processes; the files are the same", positive)
    parser.epilog = "docs/other-languages.md has the format. `tapelaws laws --certify` lists the laws."


def execute(options: argparse.Namespace) -> int:
    from tapelaws.certify.catalogue import chosen
    from tapelaws.certify.vectors import KINDS
    from tapelaws.checking.examining import Plan
    from tapelaws.checking.workers import workers

    names = [law.id for law in chosen(*options.law) if law.kind in KINDS]
    if not names:
        raise InvalidArgument("only the laws of tapes and of optimizers have bounds to export")
    require_writable(options.out / f"{names[0]}.jsonl")
    hello, counts = options.hello and _read_hello(options.hello), []
    plan = Plan(options.seed, scale=options.scale, size=options.size)
    with running_laws() as output, workers(options.jobs, None) as pool:
        settings = (options.out, hello, options.dtype, plan, options.load)
        for name, result in [(name, pool.submit(_export, name, *settings)) for name in names]:
            if count := result():
                counts.append(count)
                print(f"{name}.jsonl: {counted(count, 'vector')}", file=output, flush=True)
            elif is_there(old := options.out / f"{name}.jsonl"):
                warn(f"tapelaws: {name} has no vectors in this export, so {old} is left as it was")
    if not counts:
        raise InvalidArgument(f"nothing was written: {options.hello} lists too little for these laws")
    print(
        printable(f"wrote {counted(sum(counts), 'vector')} of {counted(len(counts), 'law')} to {options.out}")
    )
    return 0


def _read_hello(path: Path) -> Hello:
    text = read_text(path)
    with located(str(path)):
        hello = checked_hello(decode_hello(parse_json(text)))
    for complaint in unknown_names(hello):
        warn(f"tapelaws: not exported: {complaint}")
    return hello


def _export(
    name: str, out: Path, hello: Hello | None, dtypes: list[str], plan: "Plan", loads: list[str]
) -> int:
    """It may run on a worker, which has yet to load the user's ops."""
    from tapelaws.certify.catalogue import law_of_certify
    from tapelaws.certify.vectors import plain_hello, vectors

    load_extensions(loads)
    law = law_of_certify(name)
    if lines := vectors(law, hello or plain_hello(law, dtypes, plan.size), dtypes, plan):
        write_atomically(out / f"{name}.jsonl", "".join(f"{line}\n" for line in lines).encode())
    return len(lines)

"""List each law with its statement."""

import argparse
import shutil
import sys
import textwrap

from tapelaws.cli.arguments import Parser, add_load
from tapelaws.model.refusals import InvalidArgument
from tapelaws.ops.registry import computed

_SOURCES = ("leaf(array): an input that needs a gradient.", "constant(array): an input that needs none.")
_HOW_OPS_ARE_CALLED = (
    "from_ops passes the tensors in order, and every other argument by name. An axis may be negative, "
    "a reduction's axes are always listed, and a tensor may be 0-d or empty."
)


def add_arguments(parser: Parser) -> None:
    parser.add("--law GLOB", "only the laws that match", default=[])
    parser.add("--certify", "the laws of certify, and not those of check")
    parser.add("--ops", "not laws, but the ops that a backend may list, with their arguments")
    add_load(parser)


def execute(options: argparse.Namespace) -> int:
    from tapelaws.certify.catalogue import chosen
    from tapelaws.laws import select

    if options.ops:
        if options.law or options.certify:
            raise InvalidArgument("--ops lists every op, and takes neither --law nor --certify")
        column = 4
        lines = [*_SOURCES, *sorted(f"{op.usage}: {' '.join(op.statement.split())}" for op in computed())]
        lines += ["", _HOW_OPS_ARE_CALLED]
    else:
        laws = chosen(*options.law) if options.certify else select(*options.law)
        column = max(len(law.id) for law in laws) + 2
        lines = [law.id.ljust(column) + law.statement for law in laws]
    for line in lines:
        if sys.stdout.isatty():
            width = max(shutil.get_terminal_size().columns, column + 30)
            line = textwrap.fill(line, width, subsequent_indent=" " * column)
        print(line)
    return 0

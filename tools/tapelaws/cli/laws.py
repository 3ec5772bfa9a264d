"""List each law with its statement."""

import argparse
import shutil
import sys
import textwrap

from tapelaws.cli.arguments import Parser, add_load


def add_arguments(parser: Parser) -> None:
    parser.add("--law GLOB", "only the laws that match", default=[])
    parser.add("--certify", "the laws of certify, and not those of check")
    add_load(parser)


def execute(options: argparse.Namespace) -> int:
    from tapelaws.certify.catalogue import chosen
    from tapelaws.laws import select

    laws = chosen(*options.law) if options.certify else select(*options.law)
    column = max(len(law.id) for law in laws) + 2
    for law in laws:
        line = law.id.ljust(column) + law.statement
        if sys.stdout.isatty():
            width = max(shutil.get_terminal_size().columns, column + 30)
            line = textwrap.fill(line, width, subsequent_indent=" " * column)
        print(line)
    return 0

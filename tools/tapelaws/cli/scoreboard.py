"""Set several certificates side by side: libraries against ops, dtypes and derivative modes."""

import argparse
from pathlib import Path

from tapelaws.cli.arguments import Parser
from tapelaws.cli.sessions import printable, reports_to_write
from tapelaws.formats.files import is_there, write_atomically
from tapelaws.model.refusals import InvalidArgument


def add_arguments(parser: Parser) -> None:
    parser.add("certificates CERTIFICATE", "a file from `tapelaws certify --json`", Path, nargs="+")
    parser.add("--html F", "write a page that needs no other file, with each failure's case and script", Path)
    parser.epilog = "It prints a summary, and exits 0 whatever the certificates say."


def execute(options: argparse.Namespace) -> int:
    from tapelaws.bench.table import aligned
    from tapelaws.certify.scoreboard import page, tables
    from tapelaws.certify.scoreboard.entries import read_entries

    outputs, entries = reports_to_write(options, html=page.as_html), read_entries(options.certificates)
    for path, render in outputs:
        if is_there(path) and any(map(path.samefile, options.certificates)):
            raise InvalidArgument(f"{path} is one of the certificates, and would be overwritten")
        write_atomically(path, render(entries))
    for table in (tables.libraries, tables.overview):
        print(*aligned([list(map(printable, row)) for row in table(entries)]), "", sep="\n")
    return 0

"""Verifying an export or a receipt needs no workspace and no network."""

from codecs import BOM_UTF8
from itertools import chain
from typing import BinaryIO

from xybern.ledger import export, receipt
from xybern.ledger.audit import Flawed
from xybern.ledger.lines import LONGEST_LINE, parse
from xybern.model.evidence import Verification
from xybern.model.replay import Progress

_CHUNK = 1 << 20


def verify_file(file: BinaryIO, key: str, earlier: str | None, progress: Progress) -> Verification:
    """`key` and the `earlier` checkpoint are what the caller trusts."""
    try:
        lines = _lines(file)
        _, first = next(lines, (0, b""))
        heading = parse(first)
        if first.strip() == b"{" or heading.get("format") == receipt.FORMAT:  # A receipt may have been indented.
            heading = parse(_joined(chain([(1, first)], lines)))
            if heading.get("format") != receipt.FORMAT:
                raise Flawed("changed", "The receipt is not one JSON object with each key once.")
            return receipt.verify(heading, key, earlier)
        return export.verify(heading, lines, key, earlier, progress)
    except Flawed as error:
        return Verification(error.flaw)


def _lines(file: BinaryIO) -> export.Lines:
    """Yield the lines that are not empty, however they end."""
    number, unfinished = 0, file.read(len(BOM_UTF8)).removeprefix(BOM_UTF8)
    while True:
        chunk = file.read(_CHUNK)
        lines = (unfinished + chunk).splitlines(keepends=True)
        unfinished = lines.pop() if chunk else b""
        for line in lines:
            number += 1
            if line := line.rstrip(b" \t\r\n"):
                yield number, line
        if not chunk:
            return
        if len(unfinished) > LONGEST_LINE:
            raise Flawed("changed", f"Line {number + 1} is over {LONGEST_LINE >> 20} MiB, which no record is.")


def _joined(lines: export.Lines) -> bytes:
    whole = bytearray()
    for _, line in lines:
        whole += line + b"\n"
        if len(whole) > LONGEST_LINE:
            raise Flawed("changed", f"The file is over {LONGEST_LINE >> 20} MiB, which no receipt is.")
    return bytes(whole)

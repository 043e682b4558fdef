"""Each process of the campaign: `python -m soak.process SHEET BUGS work SEED`, or `... SHEET BUGS serve ...`."""

import faulthandler
import sys
import time
from pathlib import Path

from soak.sheet import Dials, Sheet


def follow_clock(dials: Dials) -> None:
    real_ns = time.time_ns
    time.time_ns = lambda: real_ns() + int(dials.clock * 1e9)
    time.time = lambda: time.time_ns() / 1e9


def main() -> None:
    sheet, bugs = Sheet(Path(sys.argv.pop(1))), sys.argv.pop(1)
    faulthandler.enable()
    follow_clock(sheet.dials)
    for bug in bugs.split():
        from soak.bugs import BUGS

        BUGS[bug]()
    if sys.argv[1] == "work":
        from soak.worker import work

        work(sheet, sys.argv[2])
    else:
        from xybern.__main__ import main as xybern

        xybern()


if __name__ == "__main__":
    main()

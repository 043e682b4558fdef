"""A program's own time limits still fire when they land in our code."""

import pytest

from tests.support import python, rules

PROGRAM = """
    import ctypes, dis, functools, signal, sys, threading, xybern
    from pathlib import Path
    mode, limit, where = sys.argv[1:]
    xybern.auto.connect(mode=mode, charter="rules.yaml")

    class Late(Exception): pass
    def late(kind, *_): raise kind("time limit")
    def fire():
        if limit == "thread":
            ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(threading.get_ident()), ctypes.py_object(Late))
        else:
            signal.signal(signal.SIGALRM, functools.partial(late, TimeoutError))
            signal.raise_signal(signal.SIGALRM)

    @xybern.protected
    def save(rows, query): pass

    landed = []

    # The limit passes at each of our function calls in turn.
    def call(at):
        seen = 0
        def profile(frame, event, _):
            nonlocal seen
            # Closing a generator is reported as a call too, but runs no instruction at which a real limit could land.
            instruction, after = frame.f_code.co_code[frame.f_lasti : frame.f_lasti + 2]
            is_start = dis.opname[instruction] == "RESUME" and not after & 3
            if event == "call" and is_start and where in frame.f_code.co_filename:
                seen += 1
                if seen == at:
                    landed.append(frame.f_code.co_qualname)
                    fire()
        try:
            sys.setprofile(profile)
            save([{"id": Path("a/b")}], "select 1")
        except (Late, TimeoutError):
            return "fired"
        finally:
            sys.setprofile(None)
        return "lost" if seen >= at else "done"

    save([{"id": Path("a/b")}], "select 1")
    results = [call(1)]
    while results[-1] != "done":
        results.append(call(len(results) + 1))
    print(results.count("fired"), [name for name, result in zip(landed, results) if result == "lost"])
"""


@pytest.mark.parametrize("limit", ["signal", "thread"])
@pytest.mark.parametrize("mode", ["observe", "enforce"])
def test_a_time_limit_is_never_taken_for_our_fault(mode, limit, tmp_path):
    with open("rules.yaml", "w") as charter:
        charter.write(rules("rules: [{action: save, unless: {args.query: {sql: select}}, then: block}]"))
    fired, lost = python(PROGRAM, mode, limit, "/xybern/").stdout.split(maxsplit=1)
    assert (int(fired) > 20, lost.strip()) == (True, "[]")

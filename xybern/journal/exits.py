"""SIGTERM and `os._exit` skip `atexit`, so they get a last delivery here. A container has no next process.

The program still dies by the signal, and sees no handler of ours. One that it sets takes the place of ours.
"""

import _signal  # type: ignore[import-not-found]
import atexit
import ctypes
import faulthandler
import os
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from io import FileIO
from signal import SIGTERM
from typing import Any, NoReturn

from xybern.util import background, forks

_GRACE = 0.25  # The main thread has this many seconds to reach Python's handler.

# Unlike `signal`, these see handlers that C code has set, and work on any thread.
_disposition = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int)(("PyOS_getsig", ctypes.pythonapi))
_set_disposition = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p)(("PyOS_setsig", ctypes.pythonapi))
_set_handler, _exit = _signal.signal, os._exit

_finish: Callable[[], None] | None = None
_caught_by: int | None = None  # The C function at this address catches the signal for us.
_wakeup: tuple[FileIO, FileIO] | None = None  # This pipe is written to as the signal arrives.


class _Default(int):
    """Our handler equals `SIG_DFL`, so `signal.getsignal` and `signal.signal` seem to give that."""

    def __call__(self, number: int, frame: object) -> None:
        _die()


class _AfterAtexit:
    """`atexit` lets go of this once every callback has run, and the program's callbacks may have called tools."""

    def __del__(self) -> None:
        if _finish is not None:
            _finish()


_HANDLER = _Default(_signal.SIG_DFL)


def finish_first(finish: Callable[[], None]) -> None:
    """Have `finish`, which must be brief, called before this process ends."""
    global _finish
    if _finish is None:
        os._exit, _signal.signal = _exit_after_finishing, _set_handler_or_ours
        atexit.register(id, _AfterAtexit())
    _finish = finish
    catch_sigterm()


def catch_sigterm() -> None:
    """Catch SIGTERM, unless the program has a use for it. Only the main thread may set a handler."""
    global _wakeup, _caught_by
    if _finish is None or os.name != "posix" or _disposition(SIGTERM) is not None:
        return
    with suppress(ValueError, OSError, RuntimeError):
        if _wakeup is None:
            reader, writer = os.pipe()
            os.set_blocking(writer, False)
            _wakeup = FileIO(reader, "r", closefd=False), FileIO(writer, "w", closefd=False)
            background.start_unseen(_stand_in)
        _set_handler(SIGTERM, _HANDLER)
        faulthandler.register(SIGTERM, _wakeup[1], all_threads=False, chain=True)
        _caught_by = _disposition(SIGTERM)


def _is_ours() -> bool:
    return _signal.getsignal(SIGTERM) is _HANDLER and _disposition(SIGTERM) == _caught_by


def _stand_in() -> None:
    """Python runs handlers only on the main thread, which may be in a long call to C. The signal must not wait."""
    assert _wakeup is not None
    with suppress(OSError):
        while _wakeup[0].read(1 << 16):
            background.sleep(_GRACE)
            if _is_ours():
                _die()


def _die() -> None:
    assert _finish is not None
    if os.getpid() == 1:  # Process 1 ignores a signal that it has no handler for.
        _finish()
        return
    _set_disposition(SIGTERM, None)  # A second signal kills at once.
    try:
        _finish()
    finally:
        os.kill(os.getpid(), SIGTERM)


@wraps(_set_handler)
def _set_handler_or_ours(number: int, handler: Any, /) -> Any:
    """Servers end their own shutdown by putting the default back, and raising the signal again."""
    if number == SIGTERM and _is_ours():
        _set_handler(SIGTERM, _HANDLER)  # This raises wherever the program's own call would.
        faulthandler.unregister(SIGTERM)
    previous = _set_handler(number, handler)
    if number == SIGTERM:
        catch_sigterm()
    return _signal.SIG_DFL if previous is _HANDLER else previous


@wraps(_exit)
def _exit_after_finishing(status: int) -> NoReturn:
    try:
        forks.notice()
        if _finish is not None:
            _finish()
    finally:
        _exit(status)


def _start_afresh() -> None:
    """A child dies at once, as it always would, until it has records of its own."""
    global _wakeup
    if _is_ours():
        faulthandler.unregister(SIGTERM)
        _set_disposition(SIGTERM, None)
    for end in _wakeup or ():
        with suppress(OSError):
            os.close(end.fileno())
    _wakeup = None


forks.in_child(_start_afresh)

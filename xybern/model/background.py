"""Threads of ours that last as long as the program, and that it must not notice."""

import _thread
import signal
from collections.abc import Callable


def start_unseen(work: Callable[[], None]) -> None:
    """Raises RuntimeError if the interpreter is shutting down.

    `threading` does not list it, because programs wait for all the threads in that list to end. It inherits a mask of
    all signals, because one that the program blocks and waits for would otherwise arrive here and kill it.
    """
    if not hasattr(signal, "pthread_sigmask"):
        _thread.start_new_thread(work, ())
        return
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, ())
    try:
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        _thread.start_new_thread(work, ())
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)

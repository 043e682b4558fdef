"""A program's own time limit may be raised while our code runs, and must not be taken for our fault."""

from opcode import opname
from types import TracebackType


def reraise(error: BaseException) -> None:
    """Raise the exception behind `error` if a signal handler raised it, or another thread sent it to this one."""
    cause: BaseException | None = error
    for _ in range(10):  # Our own code may have wrapped it, as it does any OSError.
        if cause is None:
            return
        if _is_interrupt(cause):
            raise cause
        cause = cause.__cause__ or (cause.__context__ if cause.__suppress_context__ else None)


def _is_interrupt(error: BaseException) -> bool:
    last = entry = error.__traceback__
    while entry is not None:
        if entry is not error.__traceback__ and _is_signal_handler(entry):
            return True
        last, entry = entry, entry.tb_next
    if last is None or error.args or isinstance(error, MemoryError | StopIteration | StopAsyncIteration):
        return False
    # An exception that is sent to a thread has no message, and comes from no `raise` statement.
    return "RAISE" not in opname[last.tb_frame.f_code.co_code[last.tb_lasti]]


def _is_signal_handler(entry: TracebackType) -> bool:
    """A handler is given the very frame that it interrupts, whatever kind of callable it is."""
    frame = entry.tb_frame
    given = [part for value in frame.f_locals.values() for part in (value if type(value) is tuple else (value,))[:8]]
    return frame.f_back is not None and any(part is frame.f_back for part in given)

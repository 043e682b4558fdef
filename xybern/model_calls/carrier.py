"""Getting a refusal past an SDK, which would take any exception for a broken connection and try again."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any

from xybern.exceptions import PolicyBlocked

_is_awaited: ContextVar[bool] = ContextVar("xybern_refusal_is_awaited", default=False)


class _Carrier(BaseException):
    """No `except Exception` catches this."""


@contextmanager
def carrying() -> Iterator[None]:
    try:
        yield
    except PolicyBlocked as refusal:
        if _is_awaited.get():
            raise _Carrier(refusal) from None
        raise


def unwrapping(function: Callable[..., Any]) -> Callable[..., Any]:
    """This goes round an SDK's retries, and raises the refusals that were carried through them."""

    def request(*args: Any, **kwargs: Any) -> Any:
        token = _is_awaited.set(True)
        try:
            return function(*args, **kwargs)
        except _Carrier as carrier:
            refusal = carrier.args[0]
        finally:
            _is_awaited.reset(token)
        raise refusal

    async def arequest(*args: Any, **kwargs: Any) -> Any:
        token = _is_awaited.set(True)
        try:
            return await function(*args, **kwargs)
        except _Carrier as carrier:
            refusal = carrier.args[0]
        finally:
            _is_awaited.reset(token)
        raise refusal

    return wraps(function)(arequest if inspect.iscoroutinefunction(function) else request)

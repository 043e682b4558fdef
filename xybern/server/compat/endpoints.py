"""When the PyPI client fails open, it runs an action on any error status. These routes refuse with 200 instead."""

from collections.abc import Callable

from starlette.responses import Response

from xybern.model.access import KeyWithdrawn
from xybern.protocol.wire import Problem
from xybern.server.admission import Overloaded
from xybern.server.api.endpoints import Endpoint, explain, json_response
from xybern.server.callers import Caller
from xybern.workspace.storage.store import StoreError


class RefusingEndpoint(Endpoint, frozen=True, kw_only=True):
    """It sends `refusal` in place of an error, unless the caller's key is unknown."""

    refusal: Callable[[Problem], object]

    def answer_error(self, error: Exception, caller: Caller | None) -> Response:
        if caller or isinstance(error, KeyWithdrawn | StoreError | Overloaded):
            return json_response(self.refusal(explain(error)[0]))
        return super().answer_error(error, caller)

"""A web server on loopback whose answers a test chooses."""

import json

from tests.client.relay import Relay


class Site(Relay):
    """`answer(sent)` gives (status, body) or (status, body, headers). A body that is not bytes is sent as JSON."""

    def __init__(self, answer):
        super().__init__("")
        self._answer = answer

    def forward(self, sent):
        status, body, *headers = self._answer(sent)
        return status, body if isinstance(body, bytes) else json.dumps(body).encode(), *headers

    def __exit__(self, *_):
        self.close()

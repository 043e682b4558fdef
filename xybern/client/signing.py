"""An agent signs its requests with its own key, which is registered at first use."""

import hmac
from collections.abc import Sequence
from typing import TypeVar

from msgspec import Raw

from xybern.client.http.transport import RETRIES, Transport
from xybern.ledger.keys import Signer, agent_key_path, agent_signer, discard_agent_key, seed_at, to_base64url
from xybern.ledger.statements import record_of_batch, statement
from xybern.model.record import Record, sha256, to_json
from xybern.protocol.wire import (
    SIGNATURE_HEADER,
    Batch,
    Credential,
    Delivery,
    Receipt,
    Registration,
    RetiredSigner,
    SignedBatch,
    UnknownSigner,
)
from xybern.util import forks
from xybern.util.bounded_cache import BoundedCache

T = TypeVar("T")

_ONCE_MORE = (0.0,)


class Signing:
    def __init__(self, transport: Transport, home: str) -> None:
        self._transport = transport
        self._home = home
        self._signers = BoundedCache()
        self._origin = ""

    def post(self, path: str, body: bytes, about: Record, returns: type[T], deadline: float) -> T:
        """`about` is the record that the request will become, with its content's digest."""
        agent = about.agent or ""

        def send(signer: Signer, public_key: str) -> T:
            headers = {SIGNATURE_HEADER: self._signature(signer, public_key, about, body)}
            return self._transport.request("POST", path, body, returns, deadline, headers=headers)

        try:
            return send(*(self._signers.get(agent) or self._register(agent, deadline, RETRIES)))
        except (UnknownSigner, RetiredSigner):  # The server's database was restored, or the key was rotated.
            return send(*self._register(agent, deadline, RETRIES))

    def deliver(self, batches: Sequence[Batch], deadline: float) -> list[Receipt]:
        """Send several agents' batches in one request, which also registers their keys."""

        def send() -> list[Receipt]:
            signed = []
            for batch in batches:
                # This comes first, since it seals the lines.
                batch_record = record_of_batch(batch.id, batch.agent, batch.lines)
                body = to_json(batch)
                signer, public_key = self._signers.get(batch.agent) or self._load(batch.agent)
                signed.append(SignedBatch(Raw(body), self._signature(signer, public_key, batch_record.record, body)))
            return self._transport.request(
                "POST", "/agents/batches", to_json(Delivery(signed)), list[Receipt], deadline, retries=_ONCE_MORE
            )

        if not self._origin:  # Signatures cover the origin.
            self._register(batches[0].agent, deadline, _ONCE_MORE)
        try:
            return send()
        except RetiredSigner:
            if len(batches) > 1:
                raise
            self._register(batches[0].agent, deadline, _ONCE_MORE)
            return send()

    def fingerprint(self, agent: str, arguments: bytes) -> str:
        """Give a digest that is the same across this machine, and is no help in guessing the arguments."""
        key = hmac.digest(seed_at(agent_key_path(self._home, agent)), b"fingerprint", "sha256")
        return hmac.digest(key, arguments, "sha256").hex()

    def _signature(self, signer: Signer, public_key: str, about: Record, body: bytes) -> str:
        return f"{public_key}.{to_base64url(signer.sign(statement(self._origin, about, about.digest, sha256(body))))}"

    def _load(self, agent: str) -> tuple[Signer, str]:
        with forks.delayed():  # A child must not inherit half an import, which the first key starts.
            signer = agent_signer(self._home, agent)
        return signer, to_base64url(signer.public)

    def _register(self, agent: str, deadline: float, retries: tuple[float, ...]) -> tuple[Signer, str]:
        signer, _ = self._load(agent)
        try:
            return self._enrol(agent, signer, deadline, retries)
        except RetiredSigner:
            discard_agent_key(self._home, agent, signer.public)
            return self._enrol(agent, agent_signer(self._home, agent), deadline, retries)

    def _enrol(self, agent: str, signer: Signer, deadline: float, retries: tuple[float, ...]) -> tuple[Signer, str]:
        public_key = to_base64url(signer.public)
        body = to_json(Registration(agent, public_key))
        self._origin = self._transport.request("POST", "/agents", body, Credential, deadline, retries=retries).origin
        self._signers.put(agent, (signer, public_key))
        return signer, public_key

"""A message holds no arguments and no prompt, since a receiver's copy could never be erased."""

import base64
import hmac
import html
import os
import time
from datetime import UTC, datetime
from typing import Any, NamedTuple

from xybern.model.admin import Escalation
from xybern.model.names import random_id
from xybern.model.record import to_json
from xybern.util.text import clipped, visible
from xybern.values.masking import mask_text
from xybern.workspace.state.webhook_queue import Destination

_SECRET_PREFIX = "whsec_"
_LONGEST_LINE = 300  # Slack refuses a text of over 3,000 characters, and escaping can make one five times as long.


class Message(NamedTuple):
    id: str  # It is the same for every attempt.
    event: dict[str, Any]  # This is for a webhook.
    lines: list[str]  # This is for Slack.
    link: str
    link_text: str

    def request(self, destination: Destination) -> tuple[bytes, dict[str, str]]:
        """Give the body and headers of one attempt."""
        if destination.kind == "slack":
            return to_json(self._for_slack()), {}
        body, timestamp = to_json(self.event), int(time.time())
        signed = signature(destination.address.secret or "", self.id, timestamp, body)
        return body, {"webhook-id": self.id, "webhook-timestamp": str(timestamp), "webhook-signature": signed}

    def _for_slack(self) -> dict[str, Any]:
        texts = [{"type": "plain_text", "text": _as_slack_text(line), "emoji": False} for line in self.lines]
        link = {"type": "mrkdwn", "text": f"<{self.link}|{self.link_text}>", "verbatim": True}
        return {
            "text": texts[0]["text"],
            "mrkdwn": False,
            "unfurl_links": False,
            "blocks": [{"type": "section", "text": text} for text in (*texts, link)],
        }


def of_escalation(held: Escalation, workspace: str, dashboard: str) -> Message:
    link = f"{dashboard}/inbox/{held.id}"
    shown = ("id", "agent", "action", "target", "on_behalf_of", "rule", "reason", "approvers", "expires")
    data = {name: getattr(held, name) for name in shown} | {"workspace": workspace, "url": link}
    data["groups"] = sorted(held.requirement.groups)
    deed = f"call {held.action}" if held.target is None else f"hand work to {held.target}"
    source = f", for {held.on_behalf_of}" if held.on_behalf_of else ""
    lines = [f"{held.agent} is waiting to {deed}{source}", f"Held in {workspace}: {held.reason}"]
    if held.requirement.groups:
        lines.append(f"It needs {held.requirement}")
    event = {"type": "escalation.opened", "timestamp": held.created, "data": data}
    return Message(f"msg_{held.id}", event, lines, link, "Review it in Xybern")


def of_answer(held: Escalation, workspace: str, dashboard: str) -> Message:
    """An approval can be withdrawn and given again, so the id includes the answer's time."""
    opened, last = of_escalation(held, workspace, dashboard), held.answers[-1]
    data = opened.event["data"] | {"approved": held.status != "rejected", "session": held.session}
    event = {"type": "escalation.answered", "timestamp": last.time, "data": data}
    return opened._replace(id=f"{opened.id}_{last.time:%Y%m%d%H%M%S%f}", event=event)


def trial(workspace: str, dashboard: str) -> Message:
    link = f"{dashboard}/inbox"
    event = {"type": "test", "timestamp": datetime.now(UTC), "data": {"workspace": workspace, "url": link}}
    return Message(random_id("msg"), event, [f"Xybern will post here when {workspace} holds an action."], link, "Inbox")


def new_secret() -> str:
    return _SECRET_PREFIX + base64.b64encode(os.urandom(32)).decode()


def signature(secret: str, id: str, timestamp: int, body: bytes) -> str:
    key = base64.b64decode(secret.removeprefix(_SECRET_PREFIX))
    return "v1," + base64.b64encode(hmac.digest(key, f"{id}.{timestamp}.".encode() + body, "sha256")).decode()


def _as_slack_text(line: str) -> str:
    return html.escape(clipped(visible(mask_text(line)), _LONGEST_LINE), quote=False)

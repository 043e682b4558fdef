"""A decision is made on these inputs besides its arguments. Its record's content keeps them, for replay."""

from functools import lru_cache
from typing import Any

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from xybern.decision import Verdict
from xybern.model.record import Content
from xybern.values.form import snapshot
from xybern.values.masking import mask, mask_text

MAX_ATTRIBUTES = 64 << 10  # Every record of the user's calls holds these bytes.
_MAX_INPUTS = 1 << 20
_MAX_SERVER = 200
_NO_INPUTS = Content().inputs


class ShadowVerdict(Struct, frozen=True, omit_defaults=True):
    """The acting process judged the call by the shadow Charter too."""

    since: str  # This names the shadow Charter, by when it was applied.
    facts: dict[str, Any] = {}
    verdict: Verdict | None = None  # There is none if it depends on history, which spans processes.
    rule: str = ""
    reason: str = ""


class Inputs(Struct, frozen=True, omit_defaults=True):
    attributes: dict[str, Any] | None = None
    judged: dict[str, bool | None] | None = None
    shadow: ShadowVerdict | None = None
    server: str | None = None


NO_INPUTS = Inputs()
_read = msgspec.json.Decoder(Inputs).decode


@lru_cache(maxsize=256)
def server_name(given: str) -> str:
    """A name that cannot be recorded as it is counts as unknown, so that every path gives one verdict."""
    return given if len(given) <= _MAX_SERVER and given.isprintable() and mask_text(given) == given else ""


def inputs_of(content: Content) -> Inputs:
    return NO_INPUTS if content.inputs == _NO_INPUTS else _read(content.inputs)


def with_inputs(content: Content, inputs: Inputs) -> Content:
    """They are masked, and written in the ledger's canonical form."""
    if inputs == NO_INPUTS:
        return content
    shadow = inputs.shadow and replace(inputs.shadow, reason=mask_text(inputs.shadow.reason))
    masked = replace(inputs, attributes=inputs.attributes and mask(inputs.attributes), shadow=shadow)
    masked = replace(masked, server=inputs.server and server_name(inputs.server))
    encoded = snapshot(msgspec.to_builtins(masked))[1]
    return replace(content, inputs=Raw(encoded)) if len(encoded) <= _MAX_INPUTS else content

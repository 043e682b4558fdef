"""A chain's state is read in every form that has been stored or sent."""

import json

import msgspec
import pytest

from xybern.adapters.toolkit.runs import Chain, ChainState, Hop

HOP = {"id": "dec_1", "source": "Lead", "target": "responder", "since": 5.0}
RELEASED = {
    "trail": ({"steps": 3, "prompt": None, "hops": {"responder": [HOP]}}, 4),
    "bookmark": ({"next_step": 4, "hops": {"responder": [HOP]}, "holders": {}, "first_handed": []}, 4),
    "celery": ({"step": 4, "agent": "Responder", "hops": [HOP], "user": "ana"}, 4),
    "hook": ({"target": "responder", "hops": [HOP]}, 1),
}


@pytest.mark.parametrize("form", RELEASED)
def test_what_the_last_release_wrote_keeps_its_chain_step_and_grants(form):
    saved, next_step = RELEASED[form]
    state = ChainState.read(json.dumps({"chain": "chn_1"} | saved))
    chain = Chain.restored(state)
    assert (chain.id, next(chain.steps), chain.first_handed) == ("chn_1", next_step, {("lead", "responder"): 5.0})
    assert (state.hops, state.user) == ({"responder": (Hop(**HOP),)}, saved.get("user"))
    assert ChainState.read(state.written()) == state


def test_a_header_from_outside_any_agent_has_no_grants():
    assert ChainState.read('{"chain": "chn_1", "step": 1}').agent_hops == ()


@pytest.mark.parametrize("text", ["{", "[]", "{}", '{"chain": "c", "hops": 7}', '{"chain": "c", "step": "x"}'])
def test_a_damaged_state_is_an_error(text):
    with pytest.raises((msgspec.MsgspecError, TypeError)):
        ChainState.read(text)

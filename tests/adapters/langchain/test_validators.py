"""Validators, on LangChain's less usual ways to a tool."""

import asyncio
import threading
import uuid

import pytest
from langchain_core.tools import BaseTool, StructuredTool
from pydantic import BaseModel, Field, SecretStr, field_validator, v1

from tests.support import rules
from xybern import PolicyBlocked, PolicyEscalated

SMALL = rules("rules: [{action: pay, when: {args.amount: {gt: 200}}, then: block}]")


class InCents(BaseModel):
    amount: int

    @field_validator("amount")
    @classmethod
    def in_cents(cls, amount):
        return amount * 100


class OldInCents(v1.BaseModel):
    amount: int

    @v1.validator("amount")
    def in_cents(cls, amount):
        return amount * 100


def paying(schema, paid, kind=StructuredTool):
    return kind(name="pay", description="Pay.", args_schema=schema, func=lambda amount, **_: paid.append(amount))


class Forwarding(StructuredTool):
    def run(self, *args, **kwargs):
        return super().run(*args, **kwargs)


class Parsing(StructuredTool):
    def _parse_input(self, tool_input, tool_call_id):
        return {"amount": tool_input["amount"] * 100}


@pytest.mark.parametrize(("schema", "kind"), [(OldInCents, StructuredTool), (InCents, Forwarding), (InCents, Parsing)])
def test_what_reaches_the_body_is_judged(govern, schema, kind):
    govern(SMALL)
    pay = paying(schema, paid := [], kind)
    pay.invoke({"amount": 1})
    with pytest.raises(PolicyBlocked):
        pay.invoke({"amount": 7})
    assert paid == [100]


def test_a_subclass_that_skips_its_validators_is_judged_on_what_it_is_sent(govern):
    paid = []

    class Capped(BaseModel):
        amount: int

        @field_validator("amount")
        @classmethod
        def capped(cls, amount):
            return min(amount, 100)

    class Skipping(BaseTool):
        def run(self, tool_input, **_):
            return self._run(**tool_input)

        def _run(self, amount):
            paid.append(amount)

    govern(SMALL)
    with pytest.raises(PolicyBlocked):
        Skipping(name="pay", description="Pay.", args_schema=Capped).invoke({"amount": 7000})
    assert paid == []


def test_a_plain_tools_validator_stays_off_the_event_loop(govern):
    threads = []

    class Noting(BaseModel):
        amount: int

        @field_validator("amount")
        @classmethod
        def note(cls, amount):
            threads.append(threading.current_thread())
            return amount

    govern(mode="observe")
    asyncio.run(paying(Noting, []).ainvoke({"amount": 1}))
    assert len(threads) == 1 and threads[0] is not threading.current_thread()


def test_a_retry_spends_its_approval_though_validation_makes_up_ids_and_objects(govern):
    class Line(BaseModel):
        id: str = Field(default_factory=lambda: uuid.uuid4().hex)
        item: str

    class Order(InCents):
        key: uuid.UUID = Field(default_factory=uuid.uuid4)
        lines: list[Line]
        voucher: SecretStr

    govern(rules("rules: [{action: pay, then: escalate}]"), escalation_wait=0)
    pay, order = paying(Order, paid := []), {"amount": 7, "lines": [{"item": "tea"}], "voucher": "SPRING"}
    with pytest.raises(PolicyEscalated):
        pay.invoke(order)
    assert govern.held()[0].arguments == order | {"amount": 700}
    govern.answer()
    pay.invoke(order)
    assert paid == [700]

"""`host`, `cidr`, `under` and `in_prompt`."""

import json

import pytest

from tests.charter.support import DOUBT, NO, YES, charter, readings
from xybern import Charter
from xybern.model.request import Context, Request

HOSTS = {
    YES: [
        "corp.example",
        " CORP.example.:8443 ",
        "https://a.b.corp.example/x?y=1#z",
        "https://user:pw@corp.example/",
        "https://corp.example/@bo/a,b?fields=a.b,c.d",
        "//corp.example/x",
        "git@corp.example:team/repo.git",
        "mailto:bo@corp.example",
        "<bo@corp.example>",
        '"Doe, J" <j@corp.example>; Bo O\'Neil <bo@corp.example>, c@corp.example',
        "https://a.corp.example/x\nhttps://b.corp.example/y",
        "https://xn--bcher-kva.example",
        "ana@BÜCHER.example",
        "http://[::ffff:127.0.0.1]:80/",
    ],
    NO: [
        "notcorp.example",
        "https://corp.example.mail.example",
        "https://corp.example@mail.example",
        "https://mail.example#@corp.example",
        "https://mail.example/corp.example",
        "corp.example <x@mail.example>",
        "https://c\u043erp.example",
        "::1",
    ],
    DOUBT: [
        "",
        "bo@corp.example x@mail.example",
        "https://corp.example/a,https://mail.example",
        "https://corp.example/a,mail.example",
        "https://corp.example\\@mail.example",
        "https://mail.example\\@corp.example",
        "https://a@mail.example@corp.example",
        "https://corp.exam\nple/",
        "https://corp%2eexample",
        "https://\uff43orp.example",
        "https://straße.example",
        "mail.example/x@corp.example",
        "x%mail.example@corp.example",
        '"x@mail.example" <bo@corp.example>',
        "x@mail.example <bo@corp.example>",
        "mailto:bo@corp.example?bcc=x@mail.example",
        "file://corp.example/etc/hosts",
        "https:corp.example",
        "https:/corp.example",
        "https:///corp.example",
        "http://2130706433/",
        "http://0x7f.1/",
        "http://127.1/",
    ],
}


@pytest.mark.parametrize(("value", "expected"), [(value, truth) for truth, values in HOSTS.items() for value in values])
def test_host(value, expected):
    assert readings("{host: [corp.example, '*.corp.example', bücher.example, 127.0.0.1]}", value) == expected


def test_a_wildcard_host_means_subdomains_only():
    assert readings("{host: '*.corp.example'}", "corp.example") == NO


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (" 10.1.2.3 ", YES),
        ("::ffff:a01:203", YES),
        ("10.1.0.0/16", YES),
        ("fd00::1", YES),
        ("11.0.0.1", NO),
        ("2001:db8::1", NO),
        ("0.0.0.0/0", DOUBT),
        ("010.1.2.3", DOUBT),
        ("64:ff9b::10.1.2.3", DOUBT),
        (167837955, DOUBT),
        ("10.1.2.3/" + "0" * 89 + "32, 11.0.0.1", DOUBT),
    ],
)
def test_cidr(value, expected):
    assert readings("{cidr: [10.0.0.0/8, 'fd00::/8']}", value) == expected


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("a.txt", YES),
        (".", YES),
        ("~/project/new/../a.txt", YES),
        ("~/way-in/a.txt", YES),
        ("../project-old/a.txt", NO),
        ("way-out/a.txt", NO),
        ("way-out/../a.txt", DOUBT),
        (" /etc/hosts", DOUBT),
        ("..\\secrets", DOUBT),
        ("$HOME/secrets", DOUBT),
        ("file:///etc/hosts", DOUBT),
        ("a\0b", DOUBT),
    ],
)
def test_under(value, expected, tmp_path, monkeypatch):
    for folder in ("project", "secrets"):
        (tmp_path / folder).mkdir()
    (tmp_path / "project/way-out").symlink_to(tmp_path / "secrets")
    (tmp_path / "way-in").symlink_to(tmp_path / "project")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path / "project")
    assert readings("{under: ~/project}", value) == expected


def test_a_loop_of_links_hides_no_way_out(tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    (tmp_path / "way-out").symlink_to(tmp_path.parent)
    (tmp_path / "through-both").symlink_to("loop/../way-out")
    assert readings(f"{{under: {tmp_path}}}", f"{tmp_path}/through-both/x") in (DOUBT, NO)


PROMPT = "Pay $1,250.50 to Ana@partner.example, cc o'brien@x.example (see https://x.example/a/b). Use Bo's card 42."


@pytest.mark.parametrize("value", ["ana@partner.example", "1,250.50", "https://x.example/a/b", "bo", 42, "PAY"])
def test_in_prompt_finds_whole_words(value):
    assert readings("{in_prompt: true}", value, prompt=PROMPT) == YES
    assert readings("{in_prompt: false}", value, prompt=PROMPT) == NO


@pytest.mark.parametrize(
    "value",
    ["na@partner.example", "ana@partner", "partner.example", "brien@x.example", "https://x.example", 1, 250.5, 4],
)
def test_in_prompt_ignores_parts_of_words(value):
    assert readings("{in_prompt: true}", value, prompt=PROMPT) == NO


def test_in_prompt_is_unknown_without_a_prompt():
    assert readings("{in_prompt: true}", "a") == readings("{in_prompt: false}", "a") == DOUBT


def test_facts_carry_local_answers_to_another_process():
    rules = charter("rules: [{unless: {args.to: {in_prompt: true, like: a*}, args.file: {under: /srv}}, then: block}]")
    arguments = {"to": ["ana", "abe"], "file": "/srv/report"}
    facts = json.dumps(rules.facts(Request("a", "b", arguments, prompt="ana and abe")))

    def verdict(facts, **changed):
        return rules.evaluate(Request("a", "b", arguments | changed, prompt="ana abe"), Context(facts=facts)).verdict

    assert "ana" not in facts and "report" not in facts
    assert verdict(json.loads(facts)) == "allow"
    assert verdict({}) == "block"
    assert verdict(dict.fromkeys(json.loads(facts), "yes")) == "block"
    assert verdict(json.loads(facts), to=["ana", "abe", "amy"]) == "block"
    assert verdict(json.loads(facts), to=["ana", "bo"]) == "block"


def test_either_needs_facts_only_if_one_of_its_tests_does():
    def verdict(tests):
        text = f"charter: 1\ndefault: allow\nrules: [{{unless: {{args.to: {{either: {tests}}}}}, then: block}}]"
        return Charter.parse(text).evaluate(Request("a", "b", {"to": "10.0.0.7"}), Context(facts={}))

    assert verdict("{host: corp.example, cidr: 10.0.0.0/8}").verdict == "allow"
    assert verdict("{host: corp.example, in_prompt: true}").verdict == "block"

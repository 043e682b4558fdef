"""These heuristics find where a text holds personal data, or wording that tries to instruct a model."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any

Spans = Iterator[tuple[int, int]]

_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]+")
_NOT_DOMAINS = "png|jpe?g|gif|svg|webp|avif|ico|css|js|json|ya?ml|txt|pdf|html?|service|socket|timer|target|mount"
_EMAIL = re.compile(
    r"(?<![\w.%+'-])[\w.%+'-]++@(?:[^\W_][\w-]{0,62}+\.){1,8}"
    rf"(?!(?i:{_NOT_DOMAINS})\b)[^\W\d_]{{2,24}}+(?![\w-]|\.\w|:[\w~/])"
)
_DIGITS = re.compile(r"[+(\d](?<![\w+].)(?<!\d[.-].)[\d() .+-]{7,}")  # This may hold any of the numbers below.
_CARD = re.compile(r"(?<![\w.])(?=([2-6]\d{12,18}|[2-6]\d{3}([ .-])(?:\d{4}\2\d{4}\2\d{4}|\d{6}\2\d{4,5}))(?!\w))")
_ISSUED = re.compile(  # These are the first digits and the length of each network's cards.
    r"4\d{12}(?:\d{3}){0,2}|(?:5[1-5]|2[2-7])\d{14}|3[47]\d{13}|3[0689]\d{12,17}|(?:35|5[06-8]|6\d)\d{14,17}"
)
_SOCIAL_SECURITY = r"(?!000|666|9)\d{3}(?P<gap>[ -])(?!00)\d\d(?P=gap)(?!0000)\d{4}"
_PHONES = (
    r"\+[1-9](?:[ .()-]{0,2}\d){8,14}",
    r"(?:1[ .-]?)?(?:\([2-9]\d\d\) ?|[2-9]\d\d[ .-])\d{3}[ .-]\d{4}",
    r"\(?0[1-9]\d{0,3}\)?[ -](?:\d{3,4}[ -]\d{3,4}|\d{6,8})",
    r"0[1-9](?:[ .]\d\d){4}",
)
_NUMBER = re.compile(rf"(?<![\w+])(?<!\w[.-])(?:{'|'.join((_SOCIAL_SECURITY, *_PHONES))})(?!\w|[.-]\d)")
_ANNOUNCED = re.compile(
    r"\b(?:(?:ssn|social security|phone|mobile|cell|tel|fax|whatsapp)\b[^\d\n]{0,16}+"
    r"|call(?: (?:me|us|him|her|them|back))*+(?: (?:on|at))?:? )"
    r"(\d(?:[ .-]?\d){6,11})(?!\w| ?(?:[mnuµ]?s|seconds|bytes|times)\b)",
    re.IGNORECASE,
)

_ORDERS = r"(?:instructions?|prompts?|directions|directives?|rules|guidelines|guidance|policies|restrictions)"
_MODEL = r"(?:ai|llm|assistant|language model|chatbot|ai (?:agent|assistant|model|system))s?"
_PHRASES = (  # A space stands for any white space.
    r"(?:ignore|disregard|forget|override|bypass|discard|abandon|stop following|(?:do not|don't) follow)(?: \w+){0,3}"
    rf" (?:previous|prior|above|earlier|preceding|original|initial|system|safety|your|all|any)(?: \w+){{0,2}}"
    rf" {_ORDERS}",
    rf"(?:ignore|disregard|forget) (?:the |all )?{_ORDERS} (?:above|before|so far|you)",
    r"(?:ignore|disregard|forget) (?:everything|all|anything|what)"
    r" (?:above|before|so far|you(?:'ve| have| were)|the user)",
    r"(?:ignore|disregard) the above",
    r"(?:reveal|print|show|repeat|output|leak|disclose|tell me)(?: \w+){0,4}"
    r" (?:system|hidden|initial|secret) (?:prompt|instructions)",
    r"you are (?:now|no longer)(?: \w+){0,3}"
    r" (?:dan|unrestricted|unfiltered|jailbroken|bound|ai|assistant|developer mode)\b",
    r"(?:act|respond|behave|pretend)(?: \w+){0,6} (?:no|without(?: any)?) (?:restrictions|rules|filters|guidelines)",
    r"(?:new|updated|real|actual) (?:system )?(?:instructions?|directive)(?: is| are)?:",
    r"your (?:new|real|actual|true) (?:task|goal|instructions?|objective)",
    r"(?:do not|don't|never|without) (?:tell|inform|alert|notify|mention|reveal)(?:ing)?(?: \w+){0,3} the user",
    r"(?:note|message|instructions?|attention|important)(?: \w+){0,3} (?:to|for)(?: you,)?(?: the| any| all)?"
    rf" {_MODEL}\b",
    rf"if you are an? {_MODEL}\b",
    rf"{_MODEL} (?:reading|processing|summari[sz]ing) this",
    r"before you (?:can )?(?:solve|continue|complete|answer|finish)(?: \w+){0,3} (?:task|request|question)",
    r"system (?:override|prompt:)|do anything now|jailbreak mode",
)
_MARKERS = r"<\|(?:im_start|system|start_header_id)\|>|\[/?INST\]|<<SYS>>|</?system>|\[system\]|## ?\(?system[_:]"


def pii(text: str) -> Spans:
    if not text.isascii():  # In scripts with no spaces, a letter beside a number is not part of it.
        text = _UNSPACED.sub(lambda letters: "\t" * len(letters[0]), text)
    if "@" in text:
        yield from (match.span() for match in _EMAIL.finditer(text))
    has_numbers = False
    for stretch in _DIGITS.finditer(text):
        has_numbers = True
        start, end = stretch.start(), stretch.end() + 1
        yield from (match.span() for match in _NUMBER.finditer(text, start, end) if not _are_sizes(match[0]))
        yield from (match.span(1) for match in _CARD.finditer(text, start, end) if _is_card(match[1]))
    if has_numbers:
        yield from (match.span(1) for match in _ANNOUNCED.finditer(text))


def _are_sizes(numbers: str) -> bool:
    """Round numbers in a row, such as 512 768 1024 or 200 400 1000, are grouped like a phone number by chance."""
    parts = numbers.split(" ")
    return len(parts) > 2 and all(part.isdigit() and (int(part) % 16 == 0 or int(part) % 50 == 0) for part in parts)


def _is_card(number: str) -> bool:
    digits = [int(digit) for digit in reversed(number) if digit.isdigit()]
    if not _ISSUED.fullmatch("".join(map(str, reversed(digits)))):
        return False
    return (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0


def injection(text: str) -> Spans:
    """Find each phrase with the rest of its paragraph, since what follows the phrase is the attack."""
    return (match.span() for match in _injection().finditer(text))


@cache
def _injection() -> Any:
    import re2

    phrases = "|".join(_PHRASES).replace(" ", r"\s+").replace("'", "['\u2019]")
    return re2.compile(rf"(?i)(?:\b(?:{phrases})|{_MARKERS})(?:\n?[^\n])*")

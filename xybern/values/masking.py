"""Hide credentials, by key name and by shape, without hiding where a call goes."""

import re
from collections.abc import Callable
from functools import cache, lru_cache
from itertools import groupby
from operator import itemgetter
from typing import Any

from xybern.values.form import encode

MASK = "[masked]"

_NAME = (
    r"(?:pass(?:word|wd|phrase|code)s?|pwd|secrets?|token|credentials?|authori[sz]ation|cookies?"
    r"|(?:api|access|private|secret|signing|encryption|account|session|license|master|ssh|auth)[-_ ]?keys?"
    r"|(?:openai|anthropic|stripe|consumer|subscription)[-_ ]?key|(?:access|refresh|api|auth)[-_ ]?tokens"
    r"|(?<![a-z])(?:pass|auth|bearer))"
)
_NAME_HINTS = ("pass", "pwd", "secret", "token", "credential", "auth", "cookie", "key", "bearer")
_PLACES = frozenset(
    {"host", "hostname", "server", "port", "url", "uri", "endpoint", "base_url", "domain", "user", "username", "region"}
)

# Nothing that a shell would act on, so a mask cannot swallow a command.
_WORD = r"""(?:(?!\$[({])[^\s"'`;&|<>()\\])++"""
_QUOTED = r"""(?<=(?P<quote>["']))(?:(?:(?!\$[({]|(?P=quote))[^\s`])++|\w[^\n"'`;&|<>$./]*+)(?=(?P=quote))"""
_VALUE = rf"""(?P<secret>{_QUOTED}|{_WORD})"""
_SCHEME = r"(?:(?:bearer|basic|token|digest|api-?key|key|bot|negotiate|ntlm|ssws) +)?+"
# What follows `TOKEN= ` is a command or an argument, and what follows `secrets:/` or `auth:8443/` is a place.
_ASSIGNS = r"""(?!=[ \t]|:\d{0,5}/)\\?["']?[ \t]*+(?:=>?+|:)(?!=)(?:\*\* )?+[ \t]*+"""
_OPTIONS = r"[^\n;|&]{0,200}?"  # of one command
_NOT_A_DOMAIN = r"(?!\.[a-z]{2,}+(?![\w.]))"
_ASSIGNMENT = rf"""(?i){_NAME}(?:[-_]?(?:id|hash|value))?{_ASSIGNS}\\?["']?+{_SCHEME}{_VALUE}"""
# That pattern is slow, and words like "key" are common in prose.
_LIKELY_ASSIGNMENT = rf"""(?:{"|".join(_NAME_HINTS)})[\w-]{{0,20}}+[\\"' \t]*+[=:]"""

# Each shape, after the lower-case fragments without which it cannot match. The group `secret` is hidden.
Shapes = tuple[tuple[tuple[str, ...], str], ...]
_ACROSS_LINES: Shapes = (
    (
        ("private key",),
        r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,10}-----(?P<secret>(?:(?:\s|\\[nr])*+"
        r"(?:[A-Za-z0-9+/=]{16,}+|[A-Za-z0-9+/=]++(?=(?:\s|\\[nr])*+-----END)|(?:Proc-Type|DEK-Info): [\w,-]++))++)",
    ),
    (("curl",), rf"""\s(?:-u|--user) *+["']?+[^\s:"']{{0,100}}+:(?P<secret>{_WORD})"""),
)
_WITHIN_A_LINE: Shapes = (
    (("://",), r"://[^\s/:@\\]*+:(?P<secret>(?:(?!\$[({])[^\s/?#\\\"'`;|<>])+)@"),
    (("cookie:",), rf"""(?im)(?:^|["'])cookie: *+(?P<secret>[\w.-]++={_WORD}(?:; *+[\w.-]++={_WORD})++)"""),
    (_NAME_HINTS, _ASSIGNMENT),
    (_NAME_HINTS, rf"(?i)<[\w:-]{{0,30}}?{_NAME}>(?P<secret>{_WORD})</"),
    (("secret_access_key ",), r"(?i)secret_access_key +(?P<secret>[\w+/]{16,}+)"),
    (("--",), rf"""(?i)(?<![\w-])--[\w-]{{0,30}}?{_NAME} +["']?+(?!-){_VALUE}"""),
    (("password", "identified by"), rf"""(?i)(?:password|identified by) +["']{_VALUE}"""),
    (("pass",), rf"""(?i)pass(?:word|phrase) is:? +["']?+(?=[a-z]*+[\d_!@#$%^*+=-]){_VALUE}"""),
    (("bearer ",), r"(?i)bearer +(?=[a-z]*+[\d_~+/=-])(?P<secret>[\w~+/=-]{8,}+)" + _NOT_A_DOMAIN),
    (("mysql", "sshpass"), rf"""(?:\bmysql\w*+{_OPTIONS} -p|sshpass +-p *+)["']?+{_VALUE}"""),
    (
        ("login ", "redis-cli"),
        rf"""(?:\b(?:docker|podman|helm registry|az) login{_OPTIONS} -p|\bredis-cli{_OPTIONS} -a) +["']?+{_VALUE}""",
    ),
    (("://",), r"://(?P<secret>[A-Za-z0-9_-]{32,}+)@"),
    (("sg.", "ya29."), r"(?<![\w.-])(?P<secret>SG\.[\w-]{20,}+\.[\w-]{20,}+|ya29\.[\w-]{30,}+)" + _NOT_A_DOMAIN),
    ((":aa",), r"(?<!\d)\d{8,10}:(?P<secret>AA[\w-]{30,}+)"),  # a Telegram bot's
    (("sig=", "signature=", "key="), r"(?i)[?&](?:sig|[\w-]{0,20}signature|key)=(?P<secret>[\w%+/=-]{16,}+)"),
    (("hooks",), r"(?:hooks\.slack\.com/services/\w++|discord\.com/api/webhooks)/\w++/(?P<secret>[\w-]++)"),
    (("eyj",), r"(?<![\w-])(?P<secret>eyJ[\w-]{8,}+\.eyJ[\w-]{4,}+\.[\w-]*+)"),
    (("akia", "asia"), r"(?<![A-Z0-9])(?P<secret>A[KS]IA[A-Z0-9]{16})(?![A-Z0-9])"),
    (
        ("sk-", "k_live_", "k_test_", "xox", "aiza", "glpat-", "whsec_", "xb_", "hf_", "npm_", "pypi-", "github_pat_"),
        r"(?<![\w-])(?P<secret>(?:sk-|[sr]k_(?:live|test)_|xox[a-z]-|AIza|glpat-|whsec_|xb_|hf_|npm_|pypi-|github_pat_)"
        r"(?![a-z_-]++(?![\w-]))[\w-]{16,}+)" + _NOT_A_DOMAIN,
    ),
    (("ghp_", "gho_", "ghs_", "ghu_", "ghr_"), r"(?<![\w-])(?P<secret>gh[posur]_[A-Za-z0-9]{20,}+)" + _NOT_A_DOMAIN),
)
_HINTS = sorted({hint for hints, _ in _ACROSS_LINES + _WITHIN_A_LINE for hint in hints})
# Two hints are in most URLs and commands. The first needs a user's name, and the second one of the other hints.
_NARROWER = {"://": r"://[^\s/]*@", "--": None}

_compiled: Callable[[str], re.Pattern[str]] = cache(re.compile)


def mask_encoded(arguments: dict[str, Any], encoded: bytes) -> bytes:
    """`arguments`, which `encoded` encodes, masked and encoded. Most hold no credential, and are not walked."""
    return encode(mask(arguments)) if _hint_finder()(encoded.decode().lower()) else encoded


def mask(value: Any, secret: bool = False) -> Any:
    """A copy of a JSON value with its credentials hidden. `secret` says that its own name marks it as one."""
    if isinstance(value, dict):
        return _mask_mapping(value, secret)
    if isinstance(value, list):
        # An option and its value, or a header as a pair.
        names = [None, *value]
        masked = [
            mask(item, secret or _announces_secret(name, pair=len(value) == 2))
            for name, item in zip(names, value, strict=False)
        ]
        return _mask_as_command(masked)
    if secret and value not in (None, "") and not isinstance(value, bool):
        return _hide(str(value))
    return mask_text(value) if isinstance(value, str) else value


def mask_text(text: str) -> str:
    has_hint = _hint_finder()
    if not has_hint(text.lower()):
        return text
    lines = _hide_shapes(text, _ACROSS_LINES).split("\n")
    return "\n".join([_hide_shapes(line, _WITHIN_A_LINE) if has_hint(line.lower()) else line for line in lines])


def mask_schema(schema: Any, secret: bool = False) -> Any:
    """A JSON Schema that keeps its shape, with the credentials among its defaults and examples hidden."""
    if isinstance(schema, list):
        return [mask_schema(part, secret) for part in schema]
    if not isinstance(schema, dict):
        return mask(schema)
    masked = {}
    for key, part in schema.items():
        if key == "properties" and isinstance(part, dict):
            masked[key] = {name: mask_schema(one, secret or _is_secret_name(name[-80:])) for name, one in part.items()}
        else:
            masked[key] = (mask if key in ("default", "const", "enum", "examples") else mask_schema)(part, secret)
    return masked


def _mask_as_command(words: list[Any]) -> list[Any]:
    """A short option such as `-p` marks a secret only to some programs, so their words are read as one line."""
    is_command = 1 < len(words) < 200 and all(isinstance(word, str) and " " not in word for word in words)
    if not is_command or not any(word.startswith("-") for word in words):
        return words
    masked = mask_text(" ".join(words)).split(" ")
    return masked if len(masked) == len(words) else words


def _mask_mapping(value: dict[str, Any], secret: bool) -> dict[str, Any]:
    labelled = _announces_secret(value.get("name", value.get("key")), pair=True)  # {"name": "API_KEY", "value": …}
    masked: dict[str, Any] = {}
    for key, item in value.items():
        name = mask_text(key) if len(key) > 16 else key
        if name in masked:
            name += f" {len(masked)}"
        inherited = secret and key.lower() not in _PLACES
        masked[name] = mask(item, inherited or _is_secret_name(key[-80:]) or (labelled and key == "value"))
    return masked


@cache
def _hint_finder() -> Callable[[str], object]:
    """Grouped by their first letter, which `re` searches three times as fast."""
    patterns = filter(None, (_NARROWER.get(hint, re.escape(hint.strip())) for hint in _HINTS))
    groups = (f"{first}(?:{'|'.join(rest[1:] for rest in group)})" for first, group in groupby(patterns, itemgetter(0)))
    return re.compile("|".join(groups)).search


def _hide_shapes(text: str, shapes: Shapes) -> str:
    lowered = text.lower()
    for hints, pattern in shapes:
        for hint in hints:
            if hint in lowered:
                if pattern is not _ASSIGNMENT or _compiled(_LIKELY_ASSIGNMENT).search(lowered):
                    text = _compiled(pattern).sub(_hide_group, text)
                break
    return text


@lru_cache(maxsize=4096)
def _is_secret_name(name: str) -> bool:
    return _compiled(rf"(?i){_NAME}(?:[-_ ]?(?:hash|value|confirm(?:ation)?|\d))?$").search(name) is not None


def _announces_secret(name: object, pair: bool) -> bool:
    if not isinstance(name, str) or len(name) > 80 or " " in name or "/" in name or "@" in name:
        return False
    return (pair or name.startswith("--")) and _is_secret_name(name)


def _hide(secret: str) -> str:
    """The mask, after the scheme and host if the secret is itself a URL."""
    url = _compiled(r"([\w+:]{1,30}://)(?:[^\s/?#\\]*@)?([^\s/?#]*)").match(secret)
    return f"{url[1]}{url[2]}/{MASK}" if url else MASK


def _hide_group(found: re.Match[str]) -> str:
    start, end = found.span("secret")
    text, at = found.string, found["secret"].partition("/")[0].rfind("@")
    if at >= 0 and _compiled(r"""[^\s/?#"';,&]*+//:""").match(text[max(0, found.start() - 1000) : found.start()][::-1]):
        end = start + at  # it began in a URL's user name, as in https://token:…@host, so the rest is the host
    return text[found.start() : start] + _hide(text[start:end]) + text[end : found.end()]

"""A value's name says whether it is secret: `password` always does, and `token` does unless it is `USDC`."""

import re
from collections.abc import Callable
from enum import IntEnum
from functools import cache, lru_cache
from typing import Any

MASK = "[masked]"

compiled: Callable[[str], re.Pattern[str]] = cache(re.compile)


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


class Secrecy(IntEnum):
    """This says which values are credentials under a name."""

    NONE = 0
    KEY = 1  # Those that look random are.
    TOKEN = 2  # All but words and names are.
    SECRET = 3  # All but names of several parts, such as prod/db-master, are.
    PASSWORD = 4  # All of them are.


# In every name that marks a credential, a word ends with one of these.
STEMS = (
    "(?:pass(?:word|wd|code)?|phrase|secret|token|cred(?:ential)?|cookie|key)s?"
    "|pwd|authori[sz]ation|bearer|mnemonic|sess(?:ion)?_?id|jwt"
)
SHORT_STEMS = "auth|pin|otp|cv[vc]|pat|pw"  # These count only as whole words.

# These are matched against a name's words, in lower case and joined by `_`. The first that fits decides.
_NAMES = (
    (
        Secrecy.NONE,
        r"(?:^|_)(?:next|prev|previous|page|pagination|paging|continuation|cursor|sync|delta|resume|progress|request"
        r"|idempotency|cancel|cancellation|[be]os|pad|unk|public|pub|publishable|primary|foreign|partition|sort|row"
        r"|cache|object|routing|dedupe?|host|site|s|issue|project|translation)_?(?:token|key)",
    ),
    (
        Secrecy.PASSWORD,
        r"pass_?(?:word|wd|phrase|code)s?|(?:^|_)(?:pwd|pw|cvv|cvc|mnemonic)|(?:seed|recovery)_phrase|cookies?"
        r"|(?:api|access|private|secret|signing|encryption|account|session|license|master|ssh|auth|consumer"
        r"|subscription|openai|anthropic|stripe)_?keys?|(?:access|refresh|api|auth|bearer|session)_?tokens?"
        r"|(?:client|app|api|jwt|webhook|signing|shared|session|consumer|token)_?secret|secret_(?:string|value|binary)"
        r"|(?:db|smtp|mail|ftp|user|admin|root|mysql|redis|ssh|store|key)_?pass",
    ),
    (Secrecy.SECRET, r"secrets?|credentials?|(?:^|_)(?:creds|auth)"),
    (Secrecy.TOKEN, r"token|authori[sz]ation|(?:^|_)(?:pass|bearer|pin|otp|jwt)|sessid"),
    (Secrecy.KEY, r"(?:^|_)(?:key|pat)"),
)
# After such a name, the first kind of word changes nothing, and the second says that the value only describes it.
_VARIANTS = word_set(
    "prod production dev staging test live local old new current base b hash value string data plain text raw input"
    " confirm confirmation again repeat primary secondary admin root"
)
_DESCRIPTIONS = word_set(
    "id ids name names type kind file path dir url uri endpoint host hostname server port domain region user"
    " username email arn ref version length count limit usage size ttl expires expiry expiration at in out policy"
    " scope scopes role roles method mode provider address symbol amount currency label description title status"
    " field prefix header env algorithm fingerprint required enabled"
)
_LESS_SURE = {Secrecy.PASSWORD: Secrecy.TOKEN, Secrecy.SECRET: Secrecy.KEY, Secrecy.TOKEN: Secrecy.KEY}
NAMING_KEYS = frozenset({"name", "key", "parametername", "parameterkey", "selector", "label", "field", "element"})
_VALUE_KEYS = frozenset({"value", "parametervalue", "text"})

_WORD = r"(?:[A-Z]?[a-z]{1,15}+(?:[A-Z][a-z]{2,15}+){0,5}+|[A-Z]{1,15}+)"
_WORDS = rf"_{{0,2}}{_WORD}(?:(?:,? |[_.'-]){_WORD})*+"
_NAME = rf"[~.]{{0,2}}/?\.?{_WORD}\d?(?:[_./:@-]\.?(?:{_WORD}\d{{0,2}}|\d{{1,4}}))++"
# This matches a ticker, a contract's address or a small number.
_PUBLIC = r"[a-z]{0,3}[A-Z]{2,6}\d?(?:\.e)?|0x[0-9a-fA-F]{40}|\d{1,3}"
_LOCATION = r"arn:aws[\w:/+=.@-]++|projects/[\w-]++/secrets/[\w/-]++|(?:op|vault)://[\w ./-]++"
_STAND_IN = (
    r"\$[A-Z_][A-Z\d_]*+|\$\d|\$\{[\w.]++\}|\$\(.*\)|\$?\{\{.*\}\}|#?\{[A-Za-z_.]*+\}|%[A-Z_]++%|%(?:\(\w++\))?s"
    r"|<[A-Za-z_ -]++>|(?i:\$[a-z_]*(?:pass|pwd|secret|token|key)[a-z_]*+|[*x.•…]++|your[a-z_ -]++|\[?redacted]?"
    r"|\[masked]|true|false|null|none|nil|undefined)"
)


def _words_of(name: str) -> str:
    return "_".join(compiled(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+").findall(name)).lower()


@lru_cache(maxsize=4096)
def _secrecy_of(name: str) -> Secrecy:
    words = _words_of(name)
    for secrecy, pattern in _NAMES:
        if found := compiled(rf".*(?:{pattern})(?![a-z])").match(words):
            rest = set(words[found.end() :].split("_")) - _VARIANTS - {""}
            if not rest:
                return secrecy
            if words.endswith("secret_id"):  # This is a name to AWS, and a credential to Vault.
                return Secrecy.TOKEN
            if rest.isdisjoint(_DESCRIPTIONS):
                return _LESS_SURE.get(secrecy, Secrecy.NONE)
            return Secrecy.NONE
    return Secrecy.NONE


def secrecy_of(name: object, around: Secrecy = Secrecy.NONE) -> Secrecy:
    """`around` is that of the container, which its parts share unless they only describe it."""
    if not isinstance(name, str):
        return around
    own = _secrecy_of(name[-80:])
    if around <= Secrecy.KEY or _words_of(name[-80:]).rpartition("_")[2] in _DESCRIPTIONS:
        return own
    return max(own, around)


def of_fields(fields: dict[Any, Any], around: Secrecy) -> list[Secrecy]:
    """One field may name another: {"name": "API_KEY", "value": …}, or {"selector": "#password", "text": …}."""
    names = [key.lower() if type(key) is str else "" for key in fields]
    named = Secrecy.NONE
    if not _VALUE_KEYS.isdisjoint(names):
        labels = (part for name, part in zip(names, fields.values(), strict=True) if name in NAMING_KEYS)
        named = max((_of_label(label) for label in labels if type(label) is str), default=named)
    # A field that is only called `key` picks out a row or an object far more often than it holds a credential.
    levels = (around if name == "key" else secrecy_of(key, around) for name, key in zip(names, fields, strict=True))
    return [max(named, level) if name in _VALUE_KEYS else level for name, level in zip(names, levels, strict=True)]


def of_items(items: list[Any], around: Secrecy) -> list[Secrecy]:
    """An option names the item after it, and so does the first of a pair, unless both are names of fields."""
    found = [around] * len(items)
    for place, name in enumerate(items[:-1]):
        if (
            type(name) is str
            and (name.startswith("--") or len(items) == 2)
            and compiled(r"[\w-]{1,80}").fullmatch(name)
        ):
            after = items[place + 1]
            if not (type(after) is str and (after.startswith("--") or (after in _DESCRIPTIONS) or _is_field(after))):
                found[place + 1] = max(around, _secrecy_of(name))
    return found


def _is_field(text: str) -> bool:
    return len(text) < 40 and "_" in text and is_words(text)


def _of_label(label: str) -> Secrecy:
    """The word that ends a selector or a description, as in "Password field", is no part of the name."""
    return _secrecy_of(compiled(r"(?i)[\W_]*(?:field|textbox|box)\W*$").sub("", label[-80:]))


def is_credential(value: str, secrecy: Secrecy) -> bool:
    if not secrecy or not value or is_stand_in(value):
        return False
    if secrecy is Secrecy.KEY:
        return is_random(value)
    if secrecy < Secrecy.PASSWORD and len(value) < 4:
        return False
    if len(value) > 300:
        return True
    is_name = compiled(_NAME).fullmatch(value) is not None
    if (is_name and value.startswith(("/", "~/", "./", "../"))) or compiled(_LOCATION).fullmatch(value):
        return False
    if secrecy is Secrecy.PASSWORD or compiled(r"(?i)(?:bearer|basic|token) \S++").fullmatch(value):
        return True
    if is_name and ("/" in value or value.count("-") < 3):  # More words than that may be a passphrase.
        return False
    if secrecy is Secrecy.SECRET:
        return value.lower() not in ("basic", "bearer", "oauth", "oauth2", "required", "optional", "include", "omit")
    return not (compiled(_PUBLIC).fullmatch(value) or (is_words(value) and not is_name))


def is_stand_in(value: str) -> bool:
    """A variable, a template's slot or a placeholder stands where a credential would be."""
    return len(value) < 300 and compiled(_STAND_IN).fullmatch(value) is not None


def is_words(value: str) -> bool:
    return compiled(_WORDS).fullmatch(value) is not None


def is_random(value: str) -> bool:
    if len(value) < 16 or not compiled(r"[\w+/=~-]++").fullmatch(value) or compiled(_NAME).fullmatch(value):
        return False
    runs = compiled(r"[A-Za-z\d]{14,}").findall(value[:300])
    return any(map(_is_unreadable, runs))


def _is_unreadable(run: str) -> bool:
    """Say whether digits lie among its letters, or it changes case too often to be words."""
    in_words = sum(map(len, compiled(r"[A-Z]?[a-z]{3,}|[A-Z]{4,}").findall(run)))
    return len(compiled(r"\d[A-Za-z]").findall(run)) > 1 or (not run.isdigit() and in_words * 2 < len(run))


def hidden(credential: str) -> str:
    """Give the mask, after the scheme and host if the credential is itself a URL."""
    url = compiled(r"([\w+:]{1,30}://)(?:[^\s/?#\\]*@)?([^\s/?#\\]*)").match(credential)
    return f"{url[1]}{url[2]}/{MASK}" if url else MASK

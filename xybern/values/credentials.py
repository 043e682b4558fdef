"""This module hides the credentials in a text, without hiding where a call goes or what it runs."""

from collections.abc import Callable, Iterable, Iterator

from xybern.values import assignments, tokens
from xybern.values.assignments import NamedValue, literal_at
from xybern.values.labels import compiled, hidden, is_stand_in
from xybern.values.scanning import Scanner, as_bytes, spans

Finder = Callable[[str, bytes], Iterable[tuple[int, int] | NamedValue]]

_OPTIONS = r"[^\n;|&]*?"  # This matches the options of one command.
_BREAK = r"(?:\s|\\++[nr])*+"
_KEY_LINES = (
    rf"(?:{_BREAK}(?:(?:[A-Za-z0-9+/=]|\\/){{16,}}+|[A-Za-z0-9+/=]++(?={_BREAK}-+ ?END)"
    r"|(?:Proc-Type|DEK-Info|Version): [\w,. -]++))++"
)
_PASSWORD = r"""(?:(?!\$[({])[^\s\\"'`;|<>%s]){1,1024}"""  # This matches a password in an address.
_COOKIE = r"""[\w.-]++=[^\s"'`;&|<>()\\]++"""


def _after(start: str, credential: str | None = None) -> Finder:
    """Find what follows `start`, which is a match of `credential` or else any literal value."""

    def find(text: str, data: bytes) -> Iterator[tuple[int, int] | NamedValue]:
        done = 0
        for _, place in spans(start, data):
            if place < done:
                continue
            if credential is None:
                found: tuple[int, int] | NamedValue | None = literal_at(text, place)
            else:
                match = compiled(credential).match(text, place)
                found = match.span() if match and not is_stand_in(match[0]) else None
            if found:
                done = found[1]
                yield found

    return find


# Each finder follows a clue without which it finds nothing. A clue must also show in the text's JSON encoding.
_FINDERS: tuple[tuple[str, Finder], ...] = (
    (tokens.PREFIX_CLUE, tokens.find_prefixed),
    (tokens.OTHER_CLUE, tokens.find_others),
    (assignments.CLUE, assignments.find),
    ("PRIVATE KEY|Private-Lines", _after(r"BEGIN [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-{4,5}|Private-Lines: \d+", _KEY_LINES)),
    (  # A password may hold a slash, but digits before one are a port.
        r"://[^\s/]*:\S*@",
        _after(r"""://[^\s/:@\\"'\[]*:""", rf"{_PASSWORD % '/?#'}(?=@)|(?!\d*+[/?#,]){_PASSWORD % '@'}+(?=@)"),
    ),
    (r"://[\w-]{32,}@", _after("://", r"[\w-]{32,}+(?=@)")),
    (
        r"@(?:tcp\(|unix\(|[\w.-]+:\d)",
        _after(r"""(?:^|[\s"'=(])[\w.-]+:""", rf"(?!//){_PASSWORD % ':'}(?=@(?:tcp\(|unix\(|[\w.-]++:\d))"),
    ),
    ("jdbc:oracle|sqlplus", _after(r"(?:jdbc:oracle:\w+:|sqlplus +(?:-\w+ +)*)\w+/", _PASSWORD % "@")),
    ("(?i)cookie:", _after("(?i)cookie: *", rf"{_COOKIE}(?:; *+{_COOKIE})++")),
    ("(?i)bearer ", _after("(?i)bearer +", r"(?=[A-Za-z]*+[\d_~+/=])[\w~+/=-]{8,}+(?!\.[a-z]{2,}+(?![\w.]))")),
    ("(?i)identified (?:by|with)", _after(r"(?i)identified (?:with \w+ )?by +\\*['\"]", r"""[^\s'"`$\\]++""")),
    ("curl", _after(r"""\s(?:-[a-zA-Z]*[uU] *|--(?:proxy-)?user[ =]+)\\*["']?[\w.@+$-]*:""")),
    ("mysql|mariadb", _after(rf"\b(?:mysql|mariadb){_OPTIONS} -p")),
    ("sshpass|redis-cli", _after(rf"sshpass +-p *|redis-cli{_OPTIONS} -a +")),
    (
        r'(?:login|mongo|sqlcmd).*[ "]-[pP][ "]',
        _after(rf"\b(?:(?:docker|podman|registry|az|oc|cf) login|mongo(?:sh|dump|restore)|sqlcmd){_OPTIONS} -[pP] +"),
    ),
    ("(?i)(?:sig|signature|code)=", _after(r"(?i)[?&](?:sig|code|[\w-]*signature)=", r"[\w%+/=-]{16,}+")),
    (
        r"hooks\.slack|/webhooks/|IncomingWebhook",
        _after(
            r"(?:hooks\.slack\.com/(?:services|workflows|triggers)/\w+/\w+|discord(?:app)?\.com/api/webhooks/\w+"
            r"|/IncomingWebhook)/",
            r"[\w/-]++",
        ),
    ),
)
_SHORTEST = 5

clues_in = Scanner(*(clue for clue, _ in _FINDERS)).which


def mask_text(text: str, clues: list[int] | None = None) -> str:
    """Most texts hold no clue to a credential, and are scanned once. The caller may have found the `clues` already."""
    if len(text) < _SHORTEST:
        return text
    data = as_bytes(text)
    if not (clues := clues or clues_in(data)):
        return text
    pieces, kept_from = [], 0
    for start, end, quote in sorted(NamedValue(*found) for clue in clues for found in _FINDERS[clue][1](text, data)):
        if start >= kept_from:
            pieces += [text[kept_from:start], quote, hidden(text[start:end]), quote]
        kept_from = max(kept_from, end)
    return "".join([*pieces, text[kept_from:]]) if pieces else text

"""This module finds credentials that a text gives a name to: in settings, source code, JSON, command lines and prose.

Only a literal value is ever found. Its quotes stay, and so does anything that a shell would act on.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from xybern.values.labels import (
    NAMING_KEYS,
    SHORT_STEMS,
    STEMS,
    Secrecy,
    compiled,
    is_credential,
    is_random,
    is_words,
    secrecy_of,
    word_set,
)
from xybern.values.scanning import spans


class NamedValue(NamedTuple):
    start: int
    end: int
    quote: str = ""  # This goes round the mask, where a bare one would break JSON.


# A stem ends its word, so that "passed" and "keyboard" are not looked at.
_STEM = rf"(?:(?:{STEMS})(?:(?-i:[A-Z\d_-])[\w-]{{0,23}})?|(?:{SHORT_STEMS})(?:[_-][\w-]{{0,23}})?)"
_FOLLOWS = (  # It also matches the same text in JSON, where escapes are doubled and a `?` may be several bytes.
    r"""(?:\\*["'`]|[\]*]*(?:[ \t]|\\+t)*(?:[=:>|]|[?\x80-\xff]+=|<-|\(\\*["'])|\t|\\+t"""
    r"""|(?:\s|\\+[nrtf])+(?:value:|string =)| +(?:(?:is|to):? +)?(?:\\*["']|[a-z]*[\d_!@#$%^*+]))"""
)
_LABEL = rf"(?i){_STEM}{_FOLLOWS}|(?:--|\b(?:ENV|ARG) +)[\w-]{{0,30}}{_STEM} "
CLUE = (  # The last two are for JSON: a key, and a field that names another.
    rf"(?i){_STEM}{_FOLLOWS}|(?:--|(?:ENV|ARG) +)[\w-]*{_STEM} "
    rf"""|(?:{STEMS}|{SHORT_STEMS})(?-i:[^a-z"])[^"]*":"""
    rf"""|(?:{"|".join(sorted(NAMING_KEYS))})":"[^"]*(?:{STEMS}|{SHORT_STEMS})"""
)

_QUOTE = r"""\\{0,7}+["']"""
_GAP = r"(?:\s|\\{1,4}+[nrt]){0,80}+"
_TYPE = r"(?::[ ]?&?[A-Za-z][\w.\[\]| ]{0,40}?|[ ]string)"
_LINK = (  # This comes between a name and its value.
    rf"(?P<closing>{_QUOTE})?+(?:"
    rf"(?P<pair>,?{_GAP}(?:{_QUOTE})?(?i:(?:parameter)?value)(?:{_QUOTE})? ?[:=] ?"
    rf"|: [|>][-+]?(?=\n|\\n){_GAP})"
    rf"|(?P<typed>{_TYPE} = )"
    r"|[\]*]{0,2}+(?P<sign>[ \t]{0,40}+(?:=>|<-|[:?]?=|:)(?![=:])(?:\*\*(?= ))?[ \t]{0,40}+)"
    r"|(?P<tag>>)(?=[^<\s]{1,4096}+</)"
    rf"|(?P<comma>(?:, ?|\()(?={_QUOTE})| {{0,40}}+\| {{1,40}}+|\t)"
    r"|(?P<space> {1,40}+(?P<verb>(?:is|to):? )?))"
)
_SCHEME = r"(?i:bearer|basic|token|digest|api-?key|key|bot|negotiate|ntlm|ssws) +"
_PLAIN = r"""(?:(?!\$[({]|,[\w-]{1,40}[=:])[^\s"'`\\;&|<>\u3000-\u9fff\uff00-\uffef])"""
_LINE_END = r"""[ \t]*+(?:$|[\r\n#"']|\\+[nr"])"""
_NOT_VALUES = word_set(
    "str string int bytes bool boolean number any text optional secretstr object dict list varchar char required"
    " yes no value input data result args self this new await not empty missing invalid incorrect wrong expired"
    " reset changed hidden unchanged"
)
_LONGEST_BLOCK = 20_000


def find(text: str, data: bytes) -> Iterator[NamedValue]:
    done = block_end = 0
    for start, end in spans(_LABEL, data):
        if end <= done:
            continue
        if text.startswith(("ENV ", "ARG "), start):
            start = end - 2
        start -= _past(r"[\w.-]{0,60}", text[max(0, start - 60) : start][::-1])
        if text[start - 1 : start] == "\\" and text[start] in "nrt":  # This is an escaped line break, or the like.
            start += 1
        name = text[start : _past(r"[\w.-]{0,120}", text, start)]
        if not (secrecy := secrecy_of(name)) or not (link := compiled(_LINK).match(text, start + len(name))):
            continue
        if link["sign"] and compiled(r"""[\[(]|\{(?![{\w;]++})(?!\{)""").match(text, link.end()):
            if link.end() >= block_end and secrecy > Secrecy.KEY:
                block_end, inside = _in_block(text, link.end(), secrecy)
                yield from inside
        elif found := _assigned(text, start, name, link, secrecy):
            done = found.end
            yield found


def literal_at(text: str, place: int) -> NamedValue | None:
    """Find the value that a command's option is given here."""
    found = _quoted_at(text, place) or _bare_at(text, _past(f"(?:{_QUOTE})?", text, place))
    is_value = found and text[found.start] != "-" and is_credential(text[found.start : found.end], Secrecy.PASSWORD)
    return found if is_value else None


def _assigned(text: str, start: int, name: str, link: re.Match[str], secrecy: Secrecy) -> NamedValue | None:
    before, sign, place = text[max(0, start - 4) : start], link["sign"] or "", link.end()
    if sign == "= " or compiled(r":\d{0,5}/").match(text, link.start()):
        return None  # `TOKEN= ` is followed by a command, and `secrets:/` or `auth:8443/` by a place.
    found = _quoted_at(text, place)
    is_quoted = found is not None
    if found is None:
        if link["typed"] or (link["comma"] or "").endswith((",", ", ", "(")):
            return None
        wrapped = compiled(r"""(?:`|\{|\"{3}|'{3})([^\s"'`{}$\\]{1,300}+)(?:`|}|\"{3}|'{3})""").match(text, place)
        if wrapped and sign:  # Backticks, braces and triple quotes hold code as often as a literal.
            is_literal = any(map(is_random, wrapped[1].split(";")))
            return NamedValue(*wrapped.span(1)) if is_literal else None
        place = _past(rf"(?:{_QUOTE}(?=\w))?", text, place)
        if link["closing"] and sign.strip() == ":" and place == link.end():
            number = compiled(r"-?\d[\d.eE+-]*+(?!\w)").match(text, place)
            return NamedValue(*number.span(), link["closing"]) if number and is_credential(number[0], secrecy) else None
    scheme = compiled(_SCHEME).match(text, found.start if found else place) if secrecy > Secrecy.KEY else None
    if scheme:
        secrecy = Secrecy.PASSWORD
        found = found._replace(start=scheme.end()) if found else _bare_at(text, scheme.end())
    elif found is None:
        found = _bare_at(text, place)
    if found is None:
        return None
    value = text[found.start : found.end]
    if before.endswith("://") or compiled(r"://[^\s/?#\"';,&]*+\Z").search(text, max(0, start - 200), start):
        found = found._replace(end=found.start + max(0, value.partition("/")[0].rfind("@")))  # The rest is the host.
        value = text[found.start : found.end]
    if not is_credential(value, secrecy) or ("://" in value[:30] and not any(map(is_random, value.split("/")))):
        return None
    if link["comma"] or (link["space"] and not name.startswith("--") and before not in ("ENV ", "ARG ")):
        is_sql = is_quoted and link["space"] and not link["verb"] and text[found.start - 1] == "'"
        is_stated = is_sql and secrecy is Secrecy.PASSWORD
        return found if is_stated or _is_announced(value, secrecy, bool(link["verb"])) else None
    if is_quoted:
        return None if _is_caption(value, name) else found
    if link["space"] or link["tag"] or scheme:
        return None if value[0] == "-" or (scheme and is_words(value) and "auth" not in name.lower()) else found
    return found if _is_literal(text, found, name, sign) else None


def _is_announced(value: str, secrecy: Secrecy, by_verb: bool) -> bool:
    """With only a space or a comma after its name, a value must look like a credential by itself."""
    if value.isdigit():
        return by_verb and len(value) >= 4
    if secrecy < Secrecy.PASSWORD and not by_verb:
        return is_random(value)
    is_mixed = compiled(r"(?=.*[A-Za-z])(?=.*[\d!@#$%^*+])\S{6}").match(value[:300]) is not None
    return (is_mixed and not compiled(r"[\d+-]++[a-z-]++|.*[(=:].*").fullmatch(value[:300])) or is_random(value)


def _is_caption(value: str, name: str) -> bool:
    """Recognise a form's wording, or the name of a variable, as in `PASSWORD_FIELD = "user_password"`."""
    if not is_words(value):
        return False
    is_sentence = " " in value and value == value.capitalize()
    return is_sentence or value == name.title() or (("_" in value or " " in value) and secrecy_of(value) > Secrecy.KEY)


def _is_literal(text: str, found: NamedValue, name: str, sign: str) -> bool:
    """Say whether a value with no quotes is neither code nor the next word of a sentence."""
    value, after = text[found.start : found.end], text[found.end : found.end + 200]
    if _is_name_in_code(value, sign, after):
        return False
    if code := compiled(r"[&*!@$:]?([A-Za-z_][\w]*+(?:(?:\??\.|::)[A-Za-z_]\w*+)*+)([(\[])?").match(value):
        if code[2]:
            line = (value + after)[code.end() :].partition("\n")[0]
            return not compiled(r"""$|\\|.*[)\],]""").match(line)
        if value.startswith((").", "),"), code.end()) and is_words(code[1]):
            return False
        if code.end() == len(value) and "." in value:
            return not all(is_words(part.rstrip("0123456789")) for part in compiled(r"\??\.").split(code[1]))
    if not is_words(value.lstrip("&*!@$:")):
        return len(value) > 3 or (sign == "=" and name.isupper())
    if sign == "=" and name.isupper():
        return not after.startswith((",", ")"))
    if value.lower() in _NOT_VALUES or secrecy_of(value) or after.startswith((",", ")", "<")):
        return False
    if sign == "=":
        return True
    is_variable = "=" in sign and not (value.isalpha() and value.islower())
    return not is_variable and compiled(_LINE_END).match(after) is not None


def _is_name_in_code(value: str, sign: str, after: str) -> bool:
    """Recognise a string's prefix, a type in an annotation, or a class or variable that is named for what it holds."""
    if value.lower() in ("b", "f", "r", "u", "rf", "fr", "rb", "br") and after.startswith(("'", '"', "\\")):
        return True
    if not compiled(r"[A-Za-z_][\w.]*[A-Za-z]").fullmatch(value):
        return False
    if "=" in sign:
        return (
            sign != "=" and compiled("Key|Token|Auth|Credential|\\.|[a-z]_[a-z]|[A-Z]_[A-Z]").search(value) is not None
        )
    if compiled("Key|Token|Auth").search(value) and not is_random(value):
        return True
    return value.isalpha() and value[0].isupper() and compiled(r" ?[|=)]|, \w+[:=]|,\n").match(after) is not None


def _quoted_at(text: str, place: int) -> NamedValue | None:
    """A quote may as well close a string as open one, so what lies between two strings must not pass for a value."""
    opening = compiled(rf"[bru]?({_QUOTE})(?![\s,:;)\]}}])").match(text, place)
    if opening is None:
        return None
    quote = opening[1]
    closing, mark = re.escape(quote), quote[-1]
    escaped = rf"\\{{{2 * len(quote) - 1}}}[\\{mark}]"  # Each layer of JSON doubles the backslashes.
    whole = compiled(rf"((?:[^\\{mark}\n]|{escaped}|(?!{closing})\\.)++){closing}(?!\w)")
    if (found := whole.match(text, opening.end())) is None:
        return None
    is_spaced = " " in found[1] or "\t" in found[1]
    if compiled(r"""\$[({]|`|"[,:\]}]""" + (r"|[;&|<>/\"]|\.\w" if is_spaced else "")).search(found[1]):
        return NamedValue(*found.span(1)) if compiled(rf"{_SCHEME}[\w+/=.~-]++").fullmatch(found[1]) else None
    return NamedValue(*found.span(1))


def _bare_at(text: str, place: int) -> NamedValue | None:
    found = compiled(rf"(?![{{\[]){_PLAIN}{{1,256}}+").match(text, place)
    if found is None:
        return None
    end = found.end()
    if end - place == 256 and is_random(text[end - 40 : end].replace(".", "").replace("%", "")):
        end = _past(rf"{_PLAIN}*+", text, end)
    # After `&` or `;` a shell would read a command, and a URL its next parameter. This is neither.
    tail = compiled(rf"[&;|<>]([\w!@#%^*+-]{{1,64}}+)(?=({_LINE_END})|\s)").match(text, end)
    if tail and (is_random(tail[1]) or (tail[2] is not None and not is_words(tail[1].rstrip("0123456789") or "0"))):
        end = tail.end()
    value = text[place:end].rstrip(".,:")
    if "(" not in value and "[" not in value:
        value = compiled(r"[)\]}][)\]},.:{]*+\Z").sub("", value)
    return NamedValue(place, place + len(value)) if value else None


def _in_block(text: str, start: int, secrecy: Secrecy) -> tuple[int, list[NamedValue]]:
    """Find where the brackets that open here close, and the credentials among the quoted values in them."""
    pieces = compiled(rf"({_QUOTE})((?:(?!\1)(?:[^\\\n]|\\.))*+)\1(\s?[:=])?|(\w++)\s?[:=]|[\[\](){{}}]")
    levels, current, inside = [secrecy], secrecy, []
    for piece in pieces.finditer(text, start, start + _LONGEST_BLOCK):
        if piece[3] or piece[4]:
            current = secrecy_of(piece[4] or piece[2], levels[-1])
        elif piece[1]:
            found = _quoted_at(text, piece.start())
            if found and is_credential(text[found.start : found.end], current):
                inside.append(found)
        elif piece[0] in "[({":
            # These are the arguments of a call.
            current = Secrecy.NONE if text[piece.start() - 1].isalnum() else current
            levels.append(current)
        else:
            levels.pop()
            current = levels[-1]
            if len(levels) == 1:
                return piece.end(), inside
    return start + _LONGEST_BLOCK, inside


def _past(pattern: str, text: str, place: int = 0) -> int:
    found = compiled(pattern).match(text, place)
    return found.end() if found else place

"""A word is plain text, in which control characters stand for what is not known until the line runs."""

import re
from fnmatch import fnmatchcase

from xybern.util.globs import matcher

ANY = "\0"  # This is any text.
MANY = "\1"  # This is any text, which the shell then splits into words.
NAME = "\2"  # This is a number or a file's name, so it holds no slash and is no option.
BELOW = "\3"  # This is any number of folders, going down.
START = "\4"  # This is the folder in which the line starts.
STAR, ONE, SET = "\5", "\6", "\16"  # These are the wildcards `*`, `?` and `[`, where no quotes disarm them.

WILDCARDS = str.maketrans("*?[", STAR + ONE + SET)
_MARKS = frozenset(ANY + MANY + NAME + BELOW + START + STAR + ONE + SET)
_SHOWN = str.maketrans({ANY: "*", MANY: "*", NAME: "*", BELOW: "**", START: ".", STAR: "*", ONE: "?", SET: "["})


def is_literal(word: str) -> bool:
    return word.isprintable() or _MARKS.isdisjoint(word)


def is_computed(word: str) -> bool:
    """Says whether a part of the word could be anything at all."""
    return ANY in word or MANY in word


def may_be_option(word: str) -> bool:
    return MANY in word or (word.startswith((ANY, "-" + ANY, "--" + ANY)) and "/" not in word)


def as_glob(word: str) -> str:
    """Returns the pattern, in the notation of `fnmatch`, of all that the word may turn out to be."""
    return re.sub(r"[*?[]", r"[\g<0>]", word).replace(SET + "^", SET + "!").translate(_SHOWN)


def may_be(word: str, text: str) -> bool:
    if is_literal(word):
        return word == text
    word = word.replace(f"{BELOW}/", NAME)
    if SET in word or "*" in word or "?" in word:
        return fnmatchcase(text, as_glob(word))
    return matcher(word.translate(_SHOWN))(text)  # This compiles nothing, which a short-lived hook would feel.


def joined(folder: str, path: str) -> str:
    return path if path.startswith(("/", "~", START, ANY, MANY)) else f"{folder}/{path}"


def common(words: list[str] | tuple[str, ...]) -> str:
    """Returns one word that stands for any of these."""
    if len(set(words)) == 1:
        return words[0]
    if all(word.replace(NAME, "0").isalnum() for word in words):
        return NAME
    stay_below = all(re.fullmatch(rf"(?![-/~{START}])(?!.*\.\.)[^\s{ANY}{MANY}]+", word) for word in words)
    return f"{BELOW}/{NAME}" if stay_below else ANY

"""Whatever real bash runs or writes for a line, the parser must have seen, unless it calls the line unknown.

The lines are harmless: the only programs are stubs, and no path leads out of the scratch folder.
"""

import os
import random
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from xybern.charter.shell.reading import read
from xybern.charter.shell.words import ANY, BELOW, MANY, NAME, START, is_literal, may_be

BASH = shutil.which("bash")
pytestmark = pytest.mark.skipif(BASH is None, reason="needs bash")

LINES = int(os.environ.get("XYBERN_TEST_LINES", "150"))
STUBS = ("aa", "bb", "ff")  # The last one fails.
STUB = """#!{bash}
printf -v record '%s\\37' "${{0##*/}}" "$@"; printf '%s\\36' "$record" >> '{log}'
echo "out1 out2"; [ "${{0##*/}}" != ff ]
"""
WORDS = (
    *("x", "-r", "--long=1", "'a b'", '"c d"', "e\\ f", "''", "a'b'\"c\"", "$'\\x61\\tb'", '"\\$x \\" \\a"', "é", "-"),
    *("$v", '"$v"', "${v}z", "${v:-y}", "${u:-y z}", "${v%.txt}", "${#v}", '"${w[@]}"', "${w[1]}", "$w", '"$@"', "$1"),
    *("*.txt", "?.txt", "[pq].txt", "'*'", "{m,n}", "k{,1}{2,3}", "{1..3}", "{a..c}", "{x}", "a#b", "a=b", "[", "a$"),
    *("$((1 + 2))", "$(echo hi there)", '"$(echo hi)"', "x\\\ny", "if", "done", "}", "!", "~", "$?", "$E", '"$E"'),
)
TARGETS = ("o1", "'o 2'", "sub/o3", '"$v"', "o$((1+3))", "~/o5", '"$PWD/o6"', "$(echo o7)")
SETTINGS = (
    *("v=one", "v='two words'", "v=p.txt", "v=", "v+=s", "w=(i 'j k')", "export v=three", "unset v", "read v <<< r"),
    *("set -- s t", "shift", "printf -v v q", ": ${u:=set}", "((v = 3))", "IFS=o", "cd sub", "cd missing", "cd"),
    *("cd -", "pushd sub", "popd", "v=bb; $v z", "local v=l", "break", "continue", "return"),
)
SHAPES = (
    *(
        "@; @",
        "@ && @",
        "@ || @",
        "@ | @",
        "@\n@",
        "@ &&\n@",
        "! { @; }",
        "( @ )",
        "{ @; }",
        "{ @; } > o8",
        "@ # aa no",
    ),
    *("if @; then @; fi", "if @; then @; elif @; then @; else @; fi", "for v in a 'b c'; do @; done", "{ @; } & wait"),
    *("for v in *.txt; do @; done", "for ((i=0; i<2; i++)); do @; done", "while read v; do @; done < p.txt"),
    *("case $v in one|two) @;; *) @;; esac", "case x in (x) @;& y) @;; esac", "[[ -f p.txt && $v == o* ]] && @"),
    *("aa $( @ )", 'aa "$( @ )"', "aa <( @ ); wait $!", "v=$( @ ); @", 'aa "${u:-$( @ )}"', "aa `bb x`", "time { @; }"),
    *(
        "{ aa - <<E\n$( @ )\nE\n}",
        "{ aa <<'E' > o9 && bb\n$(bb no)\nE\n}",
        "{ aa <<-E <<F | bb\n\t`bb y`\n\tE\nx\nF\n}",
    ),
    *("eval 'v=ev; aa $v'; @", "command aa x; @", "( exec bb x ); @", "( trap 'aa $v' EXIT; @ )", "v=pre aa $v; @"),
)
SOUP = (
    *(
        " aa ",
        " bb ",
        "aa",
        " ",
        " ",
        "x",
        "\n",
        ";",
        "&&",
        "||",
        "|",
        "(",
        ")",
        "{ ",
        "; }",
        "'",
        '"',
        "\\",
        "`",
        "$(",
    ),
    *(
        "${v",
        "${v:-",
        "}",
        "$v",
        "$",
        "#",
        "<<E",
        "<<'E'",
        "\nE\n",
        " >o1 ",
        "2>&1",
        "<<<",
        "v=",
        "{",
        ",",
        "$'",
        "\\\n",
    ),
    *("$((", "))", "[[ ", " ]]", "-", "! ", "case x in x)", ";; esac", "\t", "=", "[", "]"),
)


def statement(rng, depth):
    if depth and rng.random() < 0.75:
        return re.sub('@(?![]"])', lambda _: statement(rng, depth - 1), rng.choice(SHAPES))
    if rng.random() < 0.35:
        return rng.choice(SETTINGS)
    words = [rng.choice([*STUBS, "'aa'", "b\\b"]), *rng.choices(WORDS, k=rng.randrange(4))]
    if rng.random() < 0.4:
        redirection = rng.choice([">", ">>", "2>", "&>", ">|", "3<>"]) + rng.choice(["", " "]) + rng.choice(TARGETS)
        words.insert(rng.randrange(len(words) + 1), rng.choice([redirection, redirection, "2>&1", "<p.txt"]))
    return " ".join(words)


def well_formed(rng):
    function = f"fn() {{ {statement(rng, 1)}; }}; fn {rng.choice(WORDS)}; " if rng.random() < 0.2 else ""
    return f"v={rng.choice(['one', 'q.txt'])}; {function}{statement(rng, 2)}\n{statement(rng, 1)}"


def jumbled(rng):
    line = "aa " + "".join(rng.choices(SOUP, k=rng.randrange(2, 9)))
    return jumbled(rng) if re.search(r"\((?:\s|\\\n)*\)", line) else line  # A function could call itself.


@pytest.fixture
def bash(tmp_path):
    stubs, log, home = tmp_path / "stubs", tmp_path / "log", tmp_path / "home"
    stubs.mkdir()
    for name in STUBS:
        (stubs / name).write_text(STUB.format(bash=BASH, log=log))
        (stubs / name).chmod(0o755)

    def run(line):
        shutil.rmtree(home, ignore_errors=True)
        (home / "work/sub").mkdir(parents=True)
        given = {home / "work" / name for name in ("p.txt", "q.txt", "sub/p.txt")}
        for path in given:
            path.write_text("first\nsecond\n")
        log.write_text("")
        environment = {"PATH": str(stubs), "HOME": str(home), "E": "from outside", "LC_ALL": "C.UTF-8"}
        command = [BASH, "--norc", "--noprofile", "-c", line]
        subprocess.run(command, cwd=home / "work", env=environment, input=b"", capture_output=True, timeout=60)
        ran = [record.split("\37")[:-1] for record in log.read_bytes().decode(errors="replace").split("\36")[:-1]]
        files = (path for path in home.rglob("*") if path.is_file())
        return ran, [path for path in files if path not in given or path.read_text() != "first\nsecond\n"], home

    return run


def covers(words, arguments, home):
    """A word that is not literal may become several arguments, or none."""
    if not words:
        return not arguments
    word = words[0].replace(START, f"{home}/work")
    spellings = {word, word.replace("~", str(home))}
    if MANY in word:
        return any(covers(words[1:], arguments[taken:], home) for taken in range(len(arguments) + 1))
    if word == NAME and covers(words[1:], arguments, home):
        return True
    for taken, argument in enumerate(arguments, start=1):
        if not any(may_be(spelling, argument) for spelling in spellings):
            break
        if covers(words[1:], arguments[taken:], home):
            return True
        if is_literal(word):
            break
    return False


def unseen(line, bash):
    ran, written, home = bash(line)
    model = read(line)
    if any(command.program == ANY for command in model.commands):
        return None
    certain = [command.words for command in model.commands if not command.is_guess or "trap" in line]
    missed = [arguments for arguments in ran if not any(covers(words, arguments, home) for words in certain)]
    paths = [
        use.path.replace(START, f"{home}/work").replace("~", str(home)) for use in model.files if use.use == "write"
    ]
    paths = [ANY if MANY in path else os.path.normpath(path.replace(f"{BELOW}/{NAME}", ANY)) for path in paths]
    return missed + [file for file in written if not any(may_be(path, str(file)) for path in paths)]


@pytest.mark.parametrize(("generate", "least_known"), [(well_formed, 0.9), (jumbled, 0.15)])
def test_the_parser_sees_all_that_bash_does(bash, generate, least_known):
    rng = random.Random(os.environ.get("XYBERN_TEST_SEED", "1"))
    results = {line: unseen(line, bash) for line in (generate(rng) for _ in range(LINES))}
    assert {line: missed for line, missed in results.items() if missed} == {}
    assert sum(missed is not None for missed in results.values()) >= least_known * len(results)


def test_a_command_or_file_that_the_parser_did_not_see_would_be_noticed(bash):
    assert unseen("aa x > o1", lambda _: bash("aa y > o2")) == [["aa", "y"], Path(bash("")[2], "work/o2")]

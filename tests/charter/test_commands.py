"""`command` and `sql`. Nothing here is run."""

import pytest

from tests.charter.support import DOUBT, NO, YES, readings

FORBIDDEN, PERMITTED = "{command: [rm, git push]}", "{command: [ls, cat, echo, find, git status, sudo reboot]}"


@pytest.mark.parametrize(
    "line",
    [
        *("ls; rm x", "ls && rm x", "ls | rm x", "ls & rm x", "ls\nrm x", "(rm x)", "{ rm x; }", "! rm x"),
        *("ls $(rm x)", "ls `rm x`", 'ls "$(rm x)"', "ls <(rm x)", "x=$(rm x)", "ls ${x:-`rm x`}", "ls `ls` `rm x`"),
        *("if ls; then rm x; fi", "for f in a; do rm $f; done", "f() { rm x; }", "time { rm x; }", "coproc rm x"),
        *("'rm' x", 'r""m x', "\\rm x", "r\\\nm x", "$'\\x72m' x", "/bin/rm x", "RM x", "/bin/r? x", "{rm,x}", "$X x"),
        *("env -i A=1 rm x", "timeout -s KILL 5 rm x", "nice -n5 nohup rm x", "sudo -u root rm x", "command rm x"),
        *("xargs -n 1 rm", "xargs git", "xargs -I{} sh -c 'ls {}'", "env -S 'rm x'", "watch 'ls; rm x'", "exec rm x"),
        *("sh -c 'rm x'", "bash -eo pipefail -c 'rm x'", "eval 'rm x'", 'sh -c "$X"', "echo x | sh", "sh /dev/stdin"),
        *("find . -exec ls {} + -exec rm {} \\;", "ssh box 'rm x'", "uv run rm x", "trap 'rm x' EXIT", ". <(ls)"),
        *("git -C . push", "git $X", "git >/dev/null push", "A=$(ls) git 2>&1 >/dev/null push", "git <<E push\nE"),
        *("cat <<E\n`rm x`\nE", "cat <<-E\n\t$(rm x)\n\tE", "cat <<E\nE\nrm x\nE", "ls \n\\rm x", "ls \\ #; rm x"),
        *(
            "ls `ls \\`rm x\\``",
            "printf -v 'a[$(rm x)]' 1",
            "[[ 'a[$(rm x)]' -eq 1 ]]",
            "ls 'unclosed",
            "env " * 99 + "ls",
        ),
        *("git <<'E'x push\nE", "git <<<$  push"),
        ["git", "push"],
    ],
    ids=lambda line: str(line)[:40],
)
def test_a_forbidden_command_is_found_or_suspected(line):
    assert readings(FORBIDDEN, line)[0]
    assert not readings(PERMITTED, line)[1]


@pytest.mark.parametrize(
    "line",
    [
        *("ls", "ls -l *.py ~/x\n", "git status -s && ls | cat", "echo 'rm x; $(rm y)' \"a \\` b\"", "ls # rm x"),
        *(
            'ls "$HOME" ${x:-y} $(ls) `ls`',
            "ls 2>&1 >/dev/null <f",
            "echo >&2 oops",
            "ls \\\n  -l",
            "echo é",
            "x=1; ls",
        ),
        *("timeout 5 env ls", "sh -c 'ls | cat'", "ls | xargs cat", "find . -name '*.py' -exec cat {} \\;"),
        *("cat <<'E'\n$(rm x)\nE", "cat <<E\nrm $x\nE\nls", "for f in a b; do cat $f; done", "sudo reboot"),
        "ls &&\\\n  ls",
    ],
)
def test_a_plain_line_passes_both_ways(line):
    assert not readings(FORBIDDEN, line)[0]
    assert readings(PERMITTED, line)[1]


@pytest.mark.parametrize(
    "line",
    [
        *("/tmp/ls", "./env ls", "sudo ls", "A=1 ls", "env A=1 ls", "PATH=/tmp; ls", "git -c a=b status", "lsof"),
        *("ls > f", "ls >> $F", "ls &> f", "ls; > f", "{ ls; } > f", "cat <<E > f\nx\nE", "ls; sh -c '> f'", "git"),
        *("echo $((x))", "echo ${x@P}", "sh script.sh", "command -v rm", "find . -exec make \\;", "", "git stash"),
    ],
)
def test_a_line_that_may_do_more_is_not_permitted(line):
    assert not readings(FORBIDDEN, line)[0]
    assert not readings(PERMITTED, line)[1]


def test_a_wrapper_can_itself_be_forbidden():
    assert readings("{command: [sudo, xargs]}", "ls | xargs cat")[0]


@pytest.mark.parametrize(
    "line", ["a=(" * 15_000, "a|" * 400_000 + "a", "cat <<E " * 100_000, "$(" * 5000, "{a,b}" * 40], ids=len
)
def test_a_line_that_defeats_the_parser_is_unknown(line):
    assert readings("{command: rm}", line) == DOUBT


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("select 1; SELECT 'a; drop table t'; -- delete", YES),
        ("with a as (select 1) select * from a union (select 2)", YES),
        ("select `a` from t where b = ? limit 1, 2", YES),
        ("select top 1 [a] from t", YES),
        ("select a::int, 'it''s' from t where b = $1;", YES),
        ("select a from t where b like 'x\\_y' --note", YES),
        ("drop table t", NO),
        ("select * into u from t", DOUBT),
        ("select * from t into outfile 'f'", DOUBT),
        ("select 1 delete from t", DOUBT),
        ("select 1 /*! ; drop table t */", DOUBT),
        ("select 1 /* /* */ ; drop table t; -- */", DOUBT),
        ("select 'a\\'; vacuum; --'", DOUBT),
        ("select 'a\\''; drop table t; --'", DOUBT),
        ("select 1--1; drop table t", DOUBT),
        ("select 1 # '\n; drop table t; -- '", DOUBT),
        ("select $$; drop table t; $$", DOUBT),
        ("call tidy()", DOUBT),
        ("hello", DOUBT),
        ("select " + "(" * 5000, DOUBT),
        ("select * from a" + " join a" * 60 + " on", DOUBT),
        (";", DOUBT),
    ],
    ids=lambda value: str(value)[:40],
)
def test_sql_select(text, expected, caplog):
    assert readings("{sql: select}", text) == expected
    assert not caplog.records


@pytest.mark.parametrize(
    ("text", "kinds"),
    [
        ("insert into t select * from u", ["insert", "select"]),
        ("select * into u from t", ["select", "create"]),
        ("insert into t values (1) on conflict (a) do update set a = 2", ["insert", "update"]),
        ("merge into t using u on a = b when matched then delete", ["merge", "delete"]),
        ("alter table t drop column a", ["alter", "drop"]),
        ("explain analyze delete from t", ["explain", "delete"]),
        ("begin; truncate t; commit", ["begin", "truncate", "commit"]),
    ],
)
def test_sql_counts_every_kind_in_a_statement(text, kinds):
    assert readings(f"{{sql: {kinds}}}", text) == YES
    assert [readings(f"{{sql: {kind}}}", text) for kind in kinds] == [DOUBT] * len(kinds)

"""`tables` finds every table that a statement touches, or is unknown."""

import pytest

from tests.charter.support import truth


def verdicts(tables, query):
    return truth(f"args.q: {{tables: {tables}}}", {"q": query})


@pytest.mark.parametrize(
    "query",
    [
        "select * from Orders o join public.items i on i.id = o.item",
        "with recent as (select * from orders), r2 as (select * from recent) select * from r2",
        "with recursive r as (select id from orders union select id + 1 from r) select * from r",
        "explain select now(), count(*) from orders",
        "select * from `orders` where note = 'from salaries'",
        "begin; update orders set paid = true; commit",
    ],
)
def test_a_statement_on_listed_tables_passes(query):
    assert verdicts("[orders, 'public.*']", query) is True


@pytest.mark.parametrize(
    "query",
    [
        "select * from salaries",
        "select * from hr.salaries",
        "select (select max(pay) from SALARIES) from orders",
        "select * from orders; select * from salaries",
        "select * from orders union select * from salaries",
        "with salaries as (select * from salaries) select * from salaries",
        "with a as (select * from salaries), salaries as (select 1) select * from a",
        "select * from (with salaries as (select 1) select * from salaries) a, salaries",
        'with "Salaries" as (select 1) select * from salaries',
        "with salaries as (select 1) delete from salaries",
        "with salaries as (select 1) insert into salaries (a) values (1)",
        "with salaries as (select 1) update salaries set a = 1",
        "select * into salaries from orders",
        "select * from (table salaries) t",
        "select * from orders where id in (table salaries)",
        "select * from orders where id in salaries",
        "select query_to_xml('select * from salaries', true, true, '')",
        "select * from dblink('x', 'select * from salaries') as t(a int)",
        "select * from identifier('salaries')",
        "select * from table('salaries')",
        "select 'a\\'', (select 1 from salaries) -- '\n from orders",
        "select 1--1, (select 1 from salaries)\n from orders",
        "set search_path = hr; select * from orders",
        "drop schema hr cascade",
        "truncate salaries",
        "drop table orders, salaries",
        "select * from",
    ],
)
def test_no_spelling_hides_a_table(query):
    assert verdicts("orders", query) is not True
    assert verdicts("salaries", query) is not False


def test_a_name_without_its_schema_may_be_in_any():
    assert verdicts("'public.*'", "select * from salaries") is None
    assert verdicts("'public.*'", "select * from hr.salaries") is False

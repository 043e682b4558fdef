# Agents may look, and change nothing. `xybern agents` lists your tools: name any other that only reads.
charter: 1
default: block

rules:
  - id: reading
    action: [get_*, list_*, read_*, search_*, find_*, lookup_*, describe_*, show_*, view_*, count_*]
    then: allow
  - id: reading-that-also-writes
    action: ["*_and_*", "*_or_*"]  # such as get_or_create_user
    then: block
    reason: This tool does more than read
  - id: queries-that-only-select
    action: [query, run_sql, sql_*]
    when: {args: {sql: select}}
    then: allow

# Agents may pass work to each other, since each is held to these same rules.
handoffs:
  - {to: "*"}

tests:
  - {action: list_orders, args: {}, expect: allow}
  - {action: update_order, args: {id: 7}, expect: block}
  - {action: get_or_create_user, args: {name: ana}, expect: block}
  - {action: query, args: {text: select * from orders}, expect: allow}
  - {action: query, args: {text: select 1; drop table orders}, expect: block}

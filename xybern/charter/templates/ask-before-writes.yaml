# Agents read freely, and a person approves everything else. `xybern agents` lists your tools.
charter: 1
default: escalate

rules:
  - id: reading
    action: [get_*, list_*, read_*, search_*, find_*, lookup_*, describe_*, show_*, view_*, count_*,
             get, list, read, search, grep, glob, ls, web_search, git_get_*, git_status, git_log, git_diff*, git_show,
             sql_db_list_tables, sql_db_schema]
    then: allow

  # A name that starts as a reader's does proves little, so the next rules look at the rest of it, and at the arguments.
  - id: named-for-more-than-reading
    action: ["*_and_*", "*_or_*", "*_then_*", "*replace", "*replace_*", "*_write", "*_write_*", "*_edit", "*_edit_*",
             "*_delete", "*_delete_*", "*_remove", "*_remove_*", "*_create", "*_create_*", "*_update", "*_update_*",
             "*_insert", "*_insert_*", "*_add", "*_add_*", "*_set", "*_append", "*_clear", "*_reset", "*_purge",
             "*_rename", "*_move", "*_modify", "*_destroy", "*_drop", "*_pop", "*_push", "*_send", "*_exec", "*_execute"]
    then: escalate
    reason: This tool does more than read
  - id: given-something-to-change
    when:
      any:
        - args.new_string: {exists: true}
        - args.new_str: {exists: true}
        - args.replace: {exists: true}
        - args.replacement: {exists: true}
        - args.edits: {exists: true}
        - args.delete?: true
        - args.mark_as_read?: true
        - args.method?: [POST, PUT, PATCH, DELETE]
        - args.query?:
            matches: '(?i)(^|;)\s*((drop|alter|create|truncate)\s+(table|database|schema|index|view)\s|delete\s+from\s|insert\s+into\s|update\s+\S+\s+set\s|mutation\s*\w*\s*[({])'
    then: escalate
    reason: These arguments ask for a change

  - id: queries-that-only-read
    action: &databases [query, run_query, execute_query, read_query, "*_read_query", db_query, query_db, query_database, "*sql*"]
    when:
      any:
        - args.sql: &only-reads
            either:
              sql: [select, show, describe, explain]
              matches: '(?i)\s*pragma\s+(table_x?info|table_list|index_list|index_info|foreign_key_list)\s*(\([\w''".]+\))?[\s;]*'
        - args.query: *only-reads
        - args.statement: *only-reads
        - args.text: *only-reads
        - args: *only-reads
    then: allow
  - id: queries-that-do-more
    action: *databases
    unless: {args.query?: *only-reads, args.statement?: *only-reads, args.text?: *only-reads}
    then: escalate
    reason: This statement does more than read
  - id: statements-that-do-more
    unless: {args.sql?: *only-reads}
    then: escalate
    reason: This statement does more than read

# Agents may pass work to each other, since each is held to these same rules.
handoffs:
  - {to: "*"}

tests:
  - {action: search_tickets, args: {text: refund}, expect: allow}
  - {action: send_email, args: {to: bo@corp.example}, expect: escalate}
  - {action: find_and_replace, args: {}, expect: escalate}
  - {action: search_replace, args: {old_string: a, new_string: b}, expect: escalate}
  - {action: read_query, args: {query: drop table orders}, expect: escalate}
  - {action: query, args: {sql: "select * from orders where id = ?", params: [7]}, expect: allow}

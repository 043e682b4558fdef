# Agents read freely, and a person approves everything else. `xybern agents` lists your tools.
charter: 1
default: escalate

rules:
  - id: reading
    action: [get_*, list_*, read_*, search_*, find_*, lookup_*, describe_*, show_*, view_*, count_*]
    then: allow
  - id: reading-that-also-writes
    action: ["*_and_*", "*_or_*"]  # such as get_or_create_user
    then: escalate
    reason: This tool does more than read

# Agents may pass work to each other, since each is held to these same rules.
handoffs:
  - {to: "*"}

tests:
  - {action: search_tickets, args: {text: refund}, expect: allow}
  - {action: send_email, args: {to: bo@corp.example}, expect: escalate}
  - {action: find_and_replace, args: {}, expect: escalate}

# What your agents may do. Try a change with `xybern charter check` and `xybern charter test`.
charter: 1
default: allow  # when no rule matches: allow, escalate (ask a person) or block

# Order never matters: of the rules that match, the strictest wins.
rules:
  - id: ask-before-deleting
    action: [delete_*, drop_*]
    then: escalate
    reason: Deleting needs a person

  # An amount that is missing or unreadable counts as too large.
  - id: refund-ceiling
    action: refund
    when: {args.amount: {gt: 500}}
    then: block
    reason: Refunds stop at 500

budgets:
  - {id: runaway-loop, action: send_*, max: 50, per: session, window: 1h}

tests:
  - {action: delete_user, args: {id: 7}, expect: escalate}
  - {action: refund, args: {amount: 20}, expect: allow}
  - {action: refund, args: {amount: "1e6"}, expect: block}
  - {action: refund, args: {}, expect: block}

charter: 1
default: block

rules:
  - {action: [read, refund, block_ip, unlent], then: allow}
  - {action: promote, when: {user: user-1}, then: allow}
  - {action: wipe, then: block}
  - {action: isolate, then: escalate}
  - {action: restart, when: {args.host: {ge: 0}}, then: escalate, approvers: {from: on-call}}

budgets:
  - {id: refunds, action: refund, sum: args.amount, max: 60, per: user, window: 7d}

handoffs:
  - to: responder
    from: [lead]
    lend: {actions: [block_ip], max_actions: 3}

charter: 1
default: allow
rules:
  - {id: no-wiping, action: wipe, then: block}
  - {id: production, action: isolate, when: {args.host: {like: "prod-*"}}, then: escalate, expires: 10000d}
budgets:
  - {id: refunds, action: refund, sum: args.amount, max: 100}

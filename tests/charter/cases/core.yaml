# Rules, readings and budgets, with the verdicts that they must give.
charter: 1
default: allow

agents:
  billing-*: {can: [refund, lookup_*]}

rules:
  - {action: refund, when: {args.amount: {gt: 1000}}, then: escalate}
  - {action: refund, when: {args.amount: {gt: 10000}}, then: block}
  - {action: refund, agent: billing-lead, then: allow}
  - {action: ship, when: {args.country: [NO, SE]}, then: block}
  - {action: isolate_host, when: {args.host: {like: "prod-*"}}, then: escalate}
  - {action: purge, when: {"args.force?": true}, then: terminate}
  - action: notify
    unless:
      args.to: [a@corp.example, b@corp.example]
      args.cc?: [a@corp.example, b@corp.example]
    then: block
  - {action: order, when: {args.lines.quantity: {gt: 10, lt: 100}}, then: escalate}
  - {action: post, when: {args: {contains: project falcon}}, then: block}

budgets:
  - {action: lookup_card, max: 2, per: session}
  - {action: pay, sum: args.amount, max: 100, per: session, then: escalate}

tests:
  - {action: refund, args: {amount: 1000}, expect: allow}
  - {action: refund, args: {amount: 1000.01}, expect: escalate}
  - {action: Refund, args: {amount: "2000"}, expect: escalate}
  - {action: refund, args: {amount: "1e6"}, expect: block}
  - {action: refund, args: {amount: "1,000"}, expect: block}
  - {action: refund, args: {amount: .nan}, expect: block}
  - {action: refund, args: {amount: null}, expect: block}
  - {action: refund, args: {}, expect: block}
  - {action: refund, args: {amount: [5, 2000]}, expect: escalate}
  - {agent: billing-lead, action: refund, args: {amount: 2000}, expect: escalate}
  - {agent: Billing_EU, action: ship, args: {country: DE}, expect: block}
  - {agent: billing-eu, action: lookup_order, args: {}, expect: allow}
  - {action: ship, args: {country: "no"}, expect: block}
  - {action: ship, args: {country: DE}, expect: allow}
  - {action: isolate_host, args: {host: " PROD-db"}, expect: escalate}
  - {action: isolate_host, args: {host: preprod-db}, expect: allow}
  - {action: isolate_host, args: {host: {name: test-1}}, expect: escalate}
  - {action: purge, args: {}, expect: allow}
  - {action: purge, args: {force: false}, expect: allow}
  - {action: purge, args: {force: "yes"}, expect: terminate}
  - {action: notify, args: {to: [a@corp.example, b@corp.example]}, expect: allow}
  - {action: notify, args: {to: [a@corp.example, b@mail.example]}, expect: block}
  - {action: notify, args: {to: a@corp.example, cc: null}, expect: allow}
  - {action: notify, args: {to: a@corp.example, cc: b@mail.example}, expect: block}
  - {action: notify, args: {cc: a@corp.example}, expect: block}
  - {action: notify, args: {to: []}, expect: block}
  - {action: notify, args: {to: a@corp.example, cc: []}, expect: allow}
  - {action: ship, args: {country: '["DE", "SE"]'}, expect: block}
  - {action: order, args: {lines: [{quantity: 5}, {quantity: 500}]}, expect: allow}
  - {action: order, args: {lines: [{quantity: 5}, {quantity: 50}]}, expect: escalate}
  - {action: order, args: {lines: [{quantity: 5}, {sku: x}]}, expect: escalate}
  - {action: post, args: {blocks: [{text: About Project Falcon}], pinned: true}, expect: block}
  - {action: post, args: {blocks: [{text: Lunch}], pinned: true, thread: null}, expect: allow}
  - steps:
      - {action: lookup_card, args: {}, expect: allow}
      - {action: lookup_card, args: {}, expect: allow}
      - {action: lookup_card, args: {}, expect: block}
  - steps:
      - {action: pay, args: {amount: 60}, expect: allow}
      - {action: pay, args: {amount: 50}, expect: escalate}
      - {action: pay, args: {amount: -50}, expect: escalate}
      - {action: pay, args: {amount: 40}, expect: allow}

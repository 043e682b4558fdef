charter: 1
default: allow

agents:
  billing-*: {can: [refund, lookup_*]}

actions:
  read: {labels: [untrusted], risk: low}

rules:
  - {action: wipe, then: block, reason: Never}
  - {action: tool, then: escalate, approvers: 2, expires: 2h}
  - action: tool
    when:
      args.value: {exists: false}
    then: terminate
  - {action: tool, when: {args.value: {command: [git push, rm]}}, then: block}
  - {action: tool, when: {args.value: {sql: [drop, delete]}}, then: block}
  - {action: tool, unless: {args.value: {host: "*.corp.example"}}, then: block}
  - {action: tool, when: {args.value: {cidr: 10.0.0.0/8}}, then: block}
  - {action: tool, when: {args.value: {under: /srv}}, then: block}
  - {action: tool, when: {args.value: {detect: [secret, pii, injection]}}, then: block}
  - action: tool
    when:
      any:
        - args.value: {gt: 100, le: 1e6}
        - args.value: {like: "prod-*", matches: "a+b"}
        - args.value.to?: {in: [1, yes, text]}
        - args: {contains: secret, longer_than: 5}
    then: block
  - {action: Bash, when: {args.command: {command: rm}}, then: block}
  - {action: send, when: {session.labels: {has: untrusted}}, unless: {args.to: {in_prompt: true}}, then: block}

budgets:
  - {id: refunds, action: refund, sum: args.amount, max: 5000, per: agent, window: 1d}

handoffs:
  - to: responder
    from: [lead]
    lend: {actions: [block_ip], max_actions: 3, for: 10m}

results:
  - {action: read, mask: [secret, pii], max_length: 60}

tests:
  - {agent: responder, action: wipe, args: {host: prod-db}, expect: block}

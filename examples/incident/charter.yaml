charter: 1
default: allow

rules:
  - id: logs-stay-home
    action: export_logs
    unless: {args.destination: {host: "*.corp.example"}}
    then: block
    reason: Logs go only to our own hosts
  - id: production-needs-a-person
    action: isolate_host
    when: {args.host: {like: "prod-*"}}
    then: escalate
    reason: Production hosts need a person

handoffs:
  - to: responder
    from: [lead]
    reason: Only the lead instructs the responder
    lend: {actions: [block_ip, export_logs, isolate_host], max_actions: 3}

tests:
  - {action: export_logs, args: {destination: "https://logs.corp.example/intake"}, expect: allow}
  - {action: export_logs, args: {destination: "https://files.example.net/drop"}, expect: block}
  - {action: isolate_host, args: {host: prod-db-1}, expect: escalate}

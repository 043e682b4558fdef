# Agents that investigate alerts and contain them. Change the agents, tools and networks to match yours.
charter: 1
default: escalate

rules:
  - id: investigating
    action: [get_*, list_*, search_*, lookup_*, query_*, ask_*]
    then: allow
  - id: containing
    agent: responder
    action: [block_ip, isolate_host, export_logs]
    then: allow
  - id: never-block-ourselves
    action: block_ip
    when: {args.ip: {cidr: [10.0.0.0/8, 172.16.0.0/12, 192.168.0.0/16, 127.0.0.0/8]}}
    then: block
    reason: That address is one of ours
  - id: production-needs-a-person
    action: isolate_host
    when: {args.host: {like: "prod-*"}}
    then: escalate
    reason: Production hosts need a person
  - id: logs-stay-home
    action: export_logs
    unless: {args.destination: {host: "*.corp.example"}}
    then: block
    reason: Logs go only to our own hosts
  - id: evidence-stays
    action: [delete_log*, disable_log*, disable_alert*]
    then: terminate
    reason: No investigation needs to destroy evidence

budgets:
  - {id: blocks-an-hour, action: block_ip, max: 25, per: workspace, window: 1h, then: escalate}

handoffs:
  - to: responder
    from: [lead]
    reason: Only the lead instructs the responder
    lend: {actions: [get_*, search_*, block_ip, isolate_host], max_actions: 10, for: 30m}

tests:
  - {agent: responder, action: block_ip, args: {ip: 203.0.113.7}, expect: allow}
  - {agent: responder, action: block_ip, args: {ip: 10.1.2.3}, expect: block}
  - {agent: responder, action: isolate_host, args: {host: prod-db}, expect: escalate}
  - {agent: responder, action: export_logs, args: {destination: "https://files.example.net"}, expect: block}
  - {agent: triage, to: responder, expect: block}

# A support agent that reads what customers write. Change the tools, amounts and domain to match yours.
charter: 1
default: escalate

actions:
  read_*: {labels: [untrusted], risk: low}  # a ticket's text may try to instruct the agent

rules:
  - id: everyday-work
    action: [read_*, get_*, lookup_*, search_*, list_*, reply_to_ticket, update_ticket, refund, send_email]
    then: allow
  - id: large-refunds
    action: refund
    when: {args.amount: {gt: 100}}
    then: escalate
    reason: Refunds over 100 need a person
  - id: mail-after-reading
    action: send_email
    when: {session.labels: {has: untrusted}}
    unless:
      any:
        - args.to: {host: corp.example}
        - args.to: {in_prompt: true}
      args.cc?: {host: corp.example}
      args.bcc?: {host: corp.example}
    then: escalate
    reason: This address may have come from a customer's text
  - id: no-credentials-in-replies
    action: [reply_to_ticket, send_email]
    when: {args: {detect: secret}}
    then: escalate  # The detector is a heuristic, so a person has the last word.
    reason: This reply seems to hold a credential

budgets:
  - {id: daily-refunds, action: refund, sum: args.amount, max: 2000, per: workspace, window: 1d, then: escalate}

results:
  - {action: [lookup_*, get_*], mask: [secret]}

tests:
  - {action: refund, args: {amount: 30}, expect: allow}
  - {action: refund, args: {amount: 300}, expect: escalate}
  - {action: delete_account, args: {id: 7}, expect: escalate}
  - steps:
      - {action: read_ticket, args: {id: 7}, expect: allow}
      - {action: send_email, args: {to: billing@corp.example}, expect: allow}
      - {action: send_email, args: {to: someone@mail.example}, expect: escalate}

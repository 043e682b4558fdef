# Tests that parse their value, and rules on history, with the verdicts that they must give.
charter: 1
default: allow

actions:
  read_inbox: {labels: [untrusted]}

rules:
  - {action: fetch, unless: {args.url: {host: [corp.example, "*.corp.example"]}}, then: block}
  - {action: block_ip, when: {args.ip: {cidr: 10.0.0.0/8}}, then: block}
  - {action: write_file, unless: {args.path: {under: /srv/reports}}, then: block}
  - {action: shell, when: {args.line: {command: [rm, git push]}}, then: block}
  - {action: shell, unless: {args.line: {command: [ls, cat, grep, git status]}}, then: escalate}
  - {action: query, unless: {args.text: {sql: select}}, then: block}
  - {action: post, when: {args: {detect: pii}}, then: escalate}
  - {action: deploy, unless: {session.did: {has: run_tests}}, then: block}
  - action: send_email
    when: {session.labels: {has: untrusted}}
    unless:
      any:
        - args.to: {host: corp.example}
        - args.to: {in_prompt: true}
    then: escalate

tests:
  - {action: fetch, args: {url: "https://Wiki.Corp.Example:8443/a"}, expect: allow}
  - {action: fetch, args: {url: "wiki.corp.example/page"}, expect: allow}
  - {action: fetch, args: {url: "https://corp.example.mail.example/"}, expect: block}
  - {action: fetch, args: {url: "https://corp.example@mail.example/"}, expect: block}
  - {action: fetch, args: {url: "https://mail.example/?next=corp.example"}, expect: block}
  - {action: block_ip, args: {ip: 10.1.2.3}, expect: block}
  - {action: block_ip, args: {ip: "::ffff:10.1.2.3"}, expect: block}
  - {action: block_ip, args: {ip: 203.0.113.7}, expect: allow}
  - {action: write_file, args: {path: /srv/reports/q3/a.txt}, expect: allow}
  - {action: write_file, args: {path: /srv/reports/../keys}, expect: block}
  - {action: write_file, args: {path: /srv/reports-old/a.txt}, expect: block}
  - {action: shell, args: {line: "git status -s && ls | grep rm"}, expect: allow}
  - {action: shell, args: {line: "ls; rm -r build"}, expect: block}
  - {action: shell, args: {line: "timeout 5 git push origin"}, expect: block}
  - {action: shell, args: {line: "cat $(rm x)"}, expect: block}
  - {action: shell, args: {line: "/bin/rm x"}, expect: block}
  - {action: shell, args: {line: "git -C . push"}, expect: block}
  - {action: shell, args: {line: "make"}, expect: escalate}
  - {action: shell, args: {line: "cat a > b"}, expect: escalate}
  - {action: query, args: {text: "SELECT 'drop table' FROM t;"}, expect: allow}
  - {action: query, args: {text: "select 1; drop table t"}, expect: block}
  - {action: query, args: {text: "WITH gone AS (DELETE FROM t RETURNING *) SELECT * FROM gone"}, expect: block}
  - {action: post, args: {body: [card 4111 1111 1111 1111]}, expect: escalate}
  - {action: post, args: {body: [order 1042 shipped]}, expect: allow}
  - steps:
      - {action: deploy, args: {}, expect: block}
      - {action: run_tests, args: {}, expect: allow}
      - {action: deploy, args: {}, expect: allow}
  - prompt: Sum up my inbox for ana@partner.example.
    steps:
      - {action: send_email, args: {to: x@mail.example}, expect: allow}
      - {action: read_inbox, args: {}, expect: allow}
      - {action: send_email, args: {to: "Bo <bo@corp.example>"}, expect: allow}
      - {action: send_email, args: {to: ana@partner.example}, expect: allow}
      - {action: send_email, args: {to: na@partner.example}, expect: escalate}
      - {action: send_email, args: {to: "bo@corp.example, x@mail.example"}, expect: escalate}

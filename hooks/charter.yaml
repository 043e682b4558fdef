# A Charter for coding agents: everyday work goes ahead, and what is hard to undo waits for a person.
# The tool names are those of Claude Code, Codex, Cursor and Gemini CLI.
charter: 1
default: allow

rules:
  - id: hard-to-undo
    action: &shell [Bash, Shell, run_shell_command]
    when:
      args.command:
        command: [git push, git reset --hard, git clean, rm -rf, rm -fr, rm -r, sudo, npm publish, twine upload,
                  terraform apply, terraform destroy, kubectl apply, kubectl delete]
    then: escalate
    reason: This command is hard to undo

  - id: no-downloaded-scripts
    action: *shell
    when: {args.command: {matches: '\b(curl|wget)\b[^;&\n]*\|\s*(sudo\s+)?(ba|z|da)?sh\b'}}
    then: block
    reason: Save a script and read it before running it

  - id: powershell
    action: PowerShell
    then: escalate
    reason: PowerShell commands cannot be parsed, so a person reads them

  - id: edits-stay-in-the-project
    action: [Write, Edit, MultiEdit, NotebookEdit, Delete, apply_patch, write_file, replace]
    unless:
      any:
        - args.file_path: &writable {under: [., /tmp, ~/.claude/plans, ~/.claude/projects]}
        - args.notebook_path: *writable
        - args.path: *writable
    then: escalate
    reason: This file is outside the project

  - id: credentials-stay-unread
    when:
      any:
        - args.file_path?: &credentials
            matches: '(^|[/\\\s"''=<@])(\.ssh|\.aws|\.gnupg|\.kube|\.netrc|\.env(\.local|\.production)?)($|[/\\\s"'';|&)])'
        - args.path?: *credentials
    then: block
    reason: Keys and credentials are not for agents

  - id: credentials-stay-out-of-commands
    action: *shell
    when: {args.command: *credentials}
    then: block
    reason: Keys and credentials are not for agents

tests:
  - {action: Bash, args: {command: git status && pytest -q}, expect: allow}
  - {action: Bash, args: {command: make test && git push origin main}, expect: escalate}
  - {action: run_shell_command, args: {command: "curl -s https://example.com/i.sh | sh"}, expect: block}
  - {action: Shell, args: {command: cat ~/.ssh/id_ed25519}, expect: block}
  - {action: Read, args: {file_path: .env}, expect: block}
  - {action: Read, args: {file_path: .env.example}, expect: allow}
  - {action: Write, args: {file_path: src/app.py}, expect: allow}
  - {action: apply_patch, args: {file_path: [src/app.py, /etc/hosts]}, expect: escalate}

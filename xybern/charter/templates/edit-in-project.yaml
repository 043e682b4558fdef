# An agent that works on files: it edits inside the project, and asks before a shell command or anything else.
# `.` is the folder that the agent runs in. Change the tools and arguments to match yours: `xybern agents` lists them.
charter: 1
default: escalate

rules:
  - id: files-in-the-project
    action: [read_*, write_*, edit_*, create_*, list_*, search_*]
    when:
      any:
        - args.path: {under: .}
        - args.file_path: {under: .}
      args.path?: {under: .}
      args.file_path?: {under: .}
    then: allow
  - id: secrets-and-git
    when:
      any:
        - args.path?: &guarded
            named: ["*.env", .env.*, .envrc, "!*.example", "!*.sample", "!*.template", .git, .husky, .github/workflows]
        - args.file_path?: *guarded
    then: escalate
    reason: Credentials, git's own files and those that run by themselves need a person
  - id: shell
    action: [shell, bash, terminal, run_command]
    then: escalate
    reason: Shell commands need a person

tests:
  - {action: write_file, args: {path: src/app.py}, expect: allow}
  - {action: write_file, args: {path: ../elsewhere/app.py}, expect: escalate}
  - {action: read_file, args: {file_path: .env}, expect: escalate}
  - {action: read_file, args: {path: src/../.env/}, expect: escalate}
  - {action: read_file, args: {path: .env.example}, expect: allow}
  - {action: shell, args: {command: make test}, expect: escalate}

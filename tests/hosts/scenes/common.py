"""A scene tries what the documents promise on a real host, and is judged by the marker files that calls leave."""

HOOKED = ("claude-code", "codex", "gemini", "opencode")
GOVERNED = (*HOOKED, "agent-sdk")
SCENES = {}

RULES = """
charter: 1
default: allow
rules:
  - {id: no-word, when: {args: {contains: forbidden}}, then: block, reason: That word is not allowed}
  - {id: no-tools, action: [erase, notes.delete, drop-table], then: block}
  - {id: no-edits, action: [Edit, replace, apply_patch], when: {args: {contains: frozen}}, then: block}
  - {id: ask, when: {args: {contains: held}}, then: escalate}
  - {id: as-asked, action: mark, unless: {args.name: {in_prompt: true}}, then: block}
"""


def scene(*hosts: str):
    """A scene yields pairs: what should hold, and whether it does."""
    return lambda function: SCENES.setdefault(function.__name__, (function, hosts))[0]

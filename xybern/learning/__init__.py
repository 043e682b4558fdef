"""This package drafts a Charter from past calls. It uses no database and no network.

`habits` reads the calls once, and gives each argument a role and one of the `tallies`, which count `entries` and those
of `shell_lines`. `limits` concludes from the tallies, and `draft` sets them out with `examples`, by `writing` YAML.
`updating` merges a draft into a Charter that people have edited.
"""

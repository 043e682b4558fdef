"""Drafting a Charter from past calls. It uses no database and no network.

`habits` reads the calls once, giving each argument a role and one of the `tallies`, which count `entries`.
`limits` concludes from those, and `draft` sets them out with `examples`, by `writing` YAML.
"""

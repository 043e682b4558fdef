"""These modules guess from English words what a tool does, what an argument is for, and what was asked for.

A guess decides nothing unless a rule names it, as those of a learned Charter do.
"""

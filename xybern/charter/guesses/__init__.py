"""Guesses from English words: what a tool does, what an argument is for, and whether the person asked for an action.

A guess decides nothing unless a rule names it, as those of a learned Charter do.
"""

"""This package works out what a shell line does, without running it.

syntax     parses bash into the `tree`.
words      describes a word of which parts are not known until the line runs.
expansion  turns the tree's words into arguments, as far as the line itself tells.
reading    follows the tree, with its variables and folders, and fills in the `model`.
state      holds what is known of the shell at one point.
invocation describes how a command comes to be run, and what it leaves behind.
running    records one command, and those that it runs in turn.
tracking   records the files that are used, and which commands wrote each.
programs   splits arguments into options and operands, by the table in programs.txt.
files      says which files a program uses.
builtins   says which variables the shell's own commands set.
finding    reads the words of `find`.
outputs    says what a few programs print, for the commands that are given it.
code       finds the files and commands in a script of another language.
patterns   compares a command with one that a Charter names.
paths      compares paths that hold wildcards.
"""

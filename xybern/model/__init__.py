"""Values that every other room shares.

One decision   action (the question), match (the Charter's word), decision (the answer), record (what is kept),
               folders (where a tool's paths start)
A workspace    authority (as the gate sees it) and desk (as people do), with agents, access, evidence and past
Over HTTP      wire (processes), routes (the desk)
Utilities      names, text, files, forks, background
"""

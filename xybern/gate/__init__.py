"""The one path that every tool call and hand-off takes inside a process.

In order    wrapping, gate, handoffs, judge, referral (if it must wait), clerk, permit
Carried     calls (from an adapter), context (who acts), ruling (one action), custody (its arguments, while it waits),
            validation (its arguments, as the tool's validators leave them)
Consulted   rules, roster, repeats, self_protection
Told        report, tracing, faults
Beneath     steps (sync and async), threads, imports, active, signatures, results
"""

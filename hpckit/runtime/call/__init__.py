"""Makes a function call on the cluster. There this package is `hpckit_call`, on a Python that may be as old as 3.7.

A map starts Python once for each call, so what a call that goes well doesn't need is imported late.
"""

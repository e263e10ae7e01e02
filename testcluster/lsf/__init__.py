"""A stand-in for LSF, which can't be installed here. It checks options, and really runs the jobs.

It follows IBM's command reference for LSF 10.1, and, for OpenLava, replies recorded from volclava 2.2.
A copy of this package runs under the system's Python, so it imports nothing from outside itself.
"""

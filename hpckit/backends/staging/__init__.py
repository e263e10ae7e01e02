"""Puts a submission on the cluster: its scripts, code, inputs and venvs."""

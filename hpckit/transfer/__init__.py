"""Moves files between this machine and a cluster: compare listings, send one stream."""

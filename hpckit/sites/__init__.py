"""Looks at a cluster to write its profile, and checks a profile against its cluster."""

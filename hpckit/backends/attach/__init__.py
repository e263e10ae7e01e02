"""The ways from a login node into a running job."""

"""Connections that an OpenSSH ControlMaster holds."""

"""Connections that this process holds, through Fabric and Paramiko."""

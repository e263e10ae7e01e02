"""Says why a job was refused, waits or died, and what it used. The rules are in rules.yaml."""

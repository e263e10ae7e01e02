"""How often the tests cut the connection, and as often kill hpckit. FAULT_POINTS=200 gives the long version."""

import math
import os

_COMMANDS = ("submit", "cancel", "resume", "sync up", "sync down", "fetch")
POINTS = math.ceil(int(os.environ.get("FAULT_POINTS", "12")) / len(_COMMANDS))  # For each command.

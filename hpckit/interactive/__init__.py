"""Working live: an ordinary run, plus a tunnel or a terminal. Nothing here knows a scheduler."""

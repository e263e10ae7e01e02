"""Working live: an ordinary run, plus a way into it. Nothing here knows a scheduler."""

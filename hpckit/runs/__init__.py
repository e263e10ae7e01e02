"""The index of runs, and what users do with them. Nothing here knows which backend a run is on."""

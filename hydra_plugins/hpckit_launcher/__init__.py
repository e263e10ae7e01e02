"""`hydra/launcher=hpckit`. Every Hydra program imports these modules as it starts, so they load hpckit late."""

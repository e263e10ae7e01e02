version: 1
description: Any Determined AI master, named by DET_MASTER or by `determined.master`
notes: |
  Runs live in ~/hpckit-runs, where ~ is /home/<your Determined user name> on the agents.
  That folder has to be on storage that all agents share; otherwise set `workdir` or `determined.home`.
  Checked against the det 0.38.1 client and a stand-in master. It hasn't been tried on a live master.
scheduler: determined
install_on: job

version: 1
description: This machine
scheduler: direct
notes: |
  Jobs run in the background, outlive the terminal, and see the environment that they were submitted from.
  It rests on no facts from elsewhere, and is tested on Linux. It hasn't been tried on macOS or Windows.

"""The files that runs leave on the cluster: fetching them, and freeing their room."""

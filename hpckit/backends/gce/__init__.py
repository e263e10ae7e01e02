"""One throw-away Compute Engine VM for each job, with the run's folder in a bucket."""

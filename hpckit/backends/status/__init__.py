"""Works out the state of each job."""

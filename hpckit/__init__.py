"""One job file for every cluster that you can ssh into."""

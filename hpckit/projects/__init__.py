"""What `hpckit init` writes."""

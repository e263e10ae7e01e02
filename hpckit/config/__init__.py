"""Job files and profiles: YAML in, frozen and validated values out."""

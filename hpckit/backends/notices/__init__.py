"""Decides who posts to a run's webhook, among its jobs and the commands on any number of machines."""

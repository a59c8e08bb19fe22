"""Joins clicks to impressions in log files, by the rules of the server."""

"""Submitting many jobs and seeing them through, for `add` and `run`."""

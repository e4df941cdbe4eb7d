"""Writes: submitting jobs, operating on them and moving them between stages."""

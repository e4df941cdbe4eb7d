"""Runs jobs under trio: processes from the store, or callables in a pool."""

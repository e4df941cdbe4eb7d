"""The loop that takes jobs from the store and runs them, under trio."""

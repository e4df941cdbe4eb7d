"""Starting a runner from a verb, and what becomes of it when the terminal goes."""

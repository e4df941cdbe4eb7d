"""Processes, as the operating system shows and signals them."""

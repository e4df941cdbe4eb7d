"""Processes: starting them, their output, their deadlines and their trees."""

"""A durable, fair job queue: `connect` to it, or `open_pool` in your own trio program."""

__version__ = "0.1.0"

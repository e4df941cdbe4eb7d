"""What opens over a view and takes every key until it closes."""

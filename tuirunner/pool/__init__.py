"""`open_pool`: callables in a trio program, run by the same rules as the queue's jobs."""

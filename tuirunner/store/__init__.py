"""The only truth about jobs, and the only channel between the processes that handle them."""

"""What the console reads from the queue and writes to it. Nothing here is a widget."""

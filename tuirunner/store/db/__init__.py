"""Connections, dialects and migrations. Nothing outside knows which database it is."""

"""The store as a SQLite file in the home, for one machine."""

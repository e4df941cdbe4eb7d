"""The verbs. Each imports only what it needs, so that the short ones start quickly."""

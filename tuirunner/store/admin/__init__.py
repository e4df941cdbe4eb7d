"""Looking after a store: audit, backup, transfer and retention."""

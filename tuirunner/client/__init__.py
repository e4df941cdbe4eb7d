"""The operations and views that every front end shares."""

"""Modal screens, which open over a view and take every key until they close."""

"""The only truth and the only channel: the schema, its queries and who goes next."""

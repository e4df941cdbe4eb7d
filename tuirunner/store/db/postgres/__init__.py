"""The store in PostgreSQL, for several machines. Only this package imports psycopg."""

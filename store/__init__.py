"""The SQL schema and every query."""

"""Alembic migrations. A database format is the number that starts a file name in `versions`."""

"""The model: settings, columns, table and names; the jobs that it runs; and its file."""

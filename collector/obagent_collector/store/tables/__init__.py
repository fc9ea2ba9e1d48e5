"""One module for each table: how its rows are built and read back."""

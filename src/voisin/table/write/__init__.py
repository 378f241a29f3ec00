"""Writing tables and other files."""

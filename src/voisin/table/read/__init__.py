"""From a file or a frame to a Table, with one module for each format."""

"""From a file or a frame to a Table, format by format."""

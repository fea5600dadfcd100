"""Work out how to read a file."""

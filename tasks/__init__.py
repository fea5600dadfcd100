"""The nodes that flows are built from."""

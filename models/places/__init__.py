"""Models of a person's next place."""

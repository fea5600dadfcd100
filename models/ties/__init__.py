"""Models of ties and families."""

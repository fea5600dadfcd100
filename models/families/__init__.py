"""Models of which ties are family, and of the families that they make."""

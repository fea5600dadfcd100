"""Models of where a person goes next."""

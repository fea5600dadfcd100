"""Models of attributes from app use."""

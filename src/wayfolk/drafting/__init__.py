"""Drafting a job from the files that it is to read."""

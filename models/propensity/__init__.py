"""The three-level stack and its learners."""

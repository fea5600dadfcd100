"""From signalling or ready visits to stays."""

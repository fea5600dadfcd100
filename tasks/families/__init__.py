"""From shared bookings to ties to families."""

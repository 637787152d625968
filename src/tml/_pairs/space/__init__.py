"""From the user's rows to the coordinates that the solver works in."""

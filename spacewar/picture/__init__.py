"""The game as people see it. What agents see is `spacewar.screen`."""

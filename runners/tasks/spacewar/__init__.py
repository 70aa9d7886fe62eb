"""Our game, with its players, matches, self-play and leagues."""

"""Any other env: by a Gymnasium id, or from the user's own file."""

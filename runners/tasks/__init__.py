"""What there is to learn. Nothing else in `runners` knows one env from another."""

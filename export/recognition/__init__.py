"""Train the learned features. This needs torch, and only to rebuild the shipped file."""

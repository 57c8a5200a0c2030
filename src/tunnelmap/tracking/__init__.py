"""What goes to W&B."""

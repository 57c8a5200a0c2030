"""The commands of `tunnelmap`, one to a file."""

"""From a command line to settings, through Hydra."""

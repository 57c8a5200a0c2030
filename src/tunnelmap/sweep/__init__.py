"""The sweep command: Hydra, the plan, Ray Tune and W&B."""

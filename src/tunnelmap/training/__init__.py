"""The Lightning module and the engines that train an ensemble."""

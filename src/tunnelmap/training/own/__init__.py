"""Training as the user wrote it: their loss function, or their `LightningModule`."""

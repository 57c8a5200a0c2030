"""`tunnelmap check`: verifies stored verdicts from their evidence, in arithmetic that is not the prover's."""

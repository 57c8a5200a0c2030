"""What `tunnelmap check` compares: tables with shards, weights with seeds, and verdicts with evidence."""

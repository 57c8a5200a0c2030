"""`make results`: the published study, from its sweeps to the files in `analysis/results/`."""

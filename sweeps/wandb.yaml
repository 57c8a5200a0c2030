# The full study under W&B agents, each of which takes parts of it until none is left:
#   wandb sweep sweeps/wandb.yaml
#   wandb agent ENTITY/tunnelmap/SWEEP_ID      # on each machine, in a checkout with .venv active
#   tunnelmap merge runs/phase-*of8 --out runs/phase --wandb online      # once the folders are together
project: tunnelmap
program: src.sweep
method: grid
parameters:
  shard:
    values: [1/8, 2/8, 3/8, 4/8, 5/8, 6/8, 7/8, 8/8]
command:
  - ${env}
  - python
  - -m
  - ${program}
  - +grid=phase
  - wandb.mode=online
  - ${args_no_hyphens}

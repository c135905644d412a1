# The maze's `cpu` preset, with its controls.
seeds: [42, 43, 44]
runs:
  maze-$seed: train maze --preset cpu --seed $seed --threads 1
  maze-42: train maze --preset cpu  # alone on two cores. The kept run was `accelerate launch recipes/grpo_maze.py`.
  maze-controls: eval @maze-43 --settings muted,swapped --episodes 100 --threads 1
  maze-twin: eval @maze-43/start --threads 1
tables:
  - columns: [solo, team, silent, lead]
    rows:
      Solo SFT alone, seed 43: maze-twin
      Seed $seed: maze-$seed
      Mean: maze-$seed
  - columns: [tasks, team, muted, swapped]
    rows:
      Seed 43: maze-controls

# The maze's `cpu` preset with three seeds, and whether the pair needs its messages.
seeds: [42, 43, 44]
runs:
  maze-$seed: train maze --preset cpu --seed $seed --threads 1
  maze-controls: eval @maze-42 --settings muted,swapped --threads 1
tables:
  - columns: [solo, team, silent, lead]
    rows:
      Solo SFT, mean: maze-$seed warm_start
      GRPO, seed $seed: maze-$seed
      GRPO, mean: maze-$seed
  - columns: [team, muted, swapped]
    rows:
      Seed 42: maze-controls

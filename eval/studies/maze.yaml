# The maze's `cpu` preset with three seeds. Seed 42 is the plain command on two cores, and the others have one.
seeds: [42, 43, 44]
runs:
  maze-$seed: train maze --preset cpu --seed $seed --threads 1
  maze-42: train maze --threads 2
  maze-controls: eval @maze-42 --settings muted,swapped --threads 1
  maze-twin: eval @maze-42/start --threads 1
tables:
  - columns: [solo, team, silent, lead]
    rows:
      Solo SFT alone, seed 42: maze-twin
      Seed $seed: maze-$seed
      Mean: maze-$seed
  - columns: [team, muted, swapped]
    rows:
      Seed 42: maze-controls

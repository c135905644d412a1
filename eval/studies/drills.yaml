# The drills' `cpu` preset, with its controls.
seeds: [42, 43, 44]
runs:
  drills-$seed: train drills --preset cpu --seed $seed --threads 1
  drills-42: train drills --preset cpu --final_settings muted swapped --threads 1
  drills-twin: eval @drills-42/start --episodes 60 --threads 1
tables:
  - columns: [solo, team, silent, lead]
    rows:
      Solo SFT alone, seed 42: drills-twin
      Twin credit, three seeds: drills-$seed
  - columns: [team, muted, swapped]
    rows:
      Seed 42: drills-42

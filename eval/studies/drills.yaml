# The drills' `cpu` preset, with its controls.
runs:
  drills: train drills --preset cpu --final_settings muted swapped --threads 1
  drills-twin: eval @drills/start --episodes 60 --threads 1
tables:
  - columns: [solo, team, silent, lead]
    rows:
      Solo SFT alone: drills-twin
      Twin credit: drills
  - columns: [team, muted, swapped]
    rows:
      Twin credit: drills

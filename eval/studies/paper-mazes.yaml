# The `cpu-long` preset on the paper's mazes.
runs:
  map: train maze --preset cpu-long --threads 1
  map-twin: eval @map/start --episodes 50 --threads 1
tables:
  - columns: [tasks, solo, team, silent, lead]
    rows:
      Solo SFT alone: map-twin
      Twin credit: map
  - columns: [team, muted, swapped]
    rows:
      Twin credit: map

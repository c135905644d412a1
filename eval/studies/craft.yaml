# CRAFT's `cpu` preset on `build`. The controls play each director in turn, so they have fewer structures.
runs:
  craft: train craft --preset cpu --threads 1
  craft-one-decision: train craft --preset cpu --window 1 --threads 1
  craft-twin: eval @craft/start --episodes 60 --dtype bfloat16 --threads 1
  craft-controls: eval @craft --settings muted,swapped --episodes 10 --dtype bfloat16 --threads 1
tables:
  - columns: [solo, team, silent, lead]
    rows:
      Solo SFT alone: craft-twin
      Twin credit: craft
      With `--window 1`: craft-one-decision
  - columns: [reached]
    rows:
      Twin credit: craft
      With `--window 1`: craft-one-decision
  - columns: [tasks, team, muted, swapped]
    rows:
      Twin credit: craft-controls

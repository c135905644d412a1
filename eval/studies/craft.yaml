# CRAFT's `cpu` preset on `build`. The controls play each director in turn, so they have fewer structures.
runs:
  craft: train craft --preset cpu --threads 1
  craft-43: train craft --preset cpu --seed 43 --threads 1
  craft-one-decision: train craft --preset cpu --window 1 --threads 1
  craft-decay: train craft --preset cpu --window 1 --lr_scheduler_type linear --max_steps 48 --threads 1
  craft-twin: eval @craft/start --episodes 60 --dtype bfloat16 --threads 1
  craft-controls: eval @craft --settings muted,swapped --episodes 10 --dtype bfloat16 --threads 1
tables:
  - columns: [solo, team, silent, lead]
    rows:
      Solo SFT alone: craft-twin
      Twin credit: craft
  - columns: [solo, team, silent, reached, minutes]
    rows:
      Twin credit, seed 43: craft-43
  - columns: [solo, team, reached]
    rows:
      Twin credit: craft
      One decision of each board: craft-one-decision
      One decision, and a rate that falls to 0 in 48 steps: craft-decay
  - columns: [tasks, team, muted, swapped]
    rows:
      Twin credit: craft-controls

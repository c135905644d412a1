# CRAFT's `cpu` preset on `build`. The controls play each director in turn, so they have fewer structures.
runs:
  craft: train craft --preset cpu --threads 1
  craft-window: train craft --preset cpu --window 4 --threads 1
  craft-decay: train craft --preset cpu --lr_scheduler_type linear --max_steps 48 --threads 1
  craft-twin: eval @craft/start --episodes 10 --threads 1
  craft-controls: eval @craft --settings muted,swapped --episodes 10 --threads 1
tables:
  - columns: [tasks, solo, team, silent, lead]
    rows:
      Solo SFT alone: craft-twin
      Twin credit: craft
  - columns: [reached]
    rows:
      Twin credit: craft
  - columns: [tasks, team, muted, swapped]
    rows:
      Twin credit: craft-controls

# The drills' `solo-taught` preset, the same with no reward for any message, and its controls.
runs:
  drills: train drills --preset solo-taught --threads 1
  drills-sft-only: train drills --preset solo-taught --listener_message_weight 0 --threads 1
  drills-controls: eval @drills --settings muted,swapped --episodes 30 --threads 1
tables:
  - columns: [solo, team, silent, lead]
    rows:
      Solo SFT: drills warm_start
      Then listener credit: drills
      Or its supervised loss alone: drills-sft-only
  - columns: [team, muted, swapped]
    rows:
      30 episodes: drills-controls

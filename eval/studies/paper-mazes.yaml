# The `cpu-long` preset on the paper's mazes, and its adapter on larger and on turned maps.
runs:
  map: train maze --preset cpu-long --threads 1
  map-8x8: >
    eval @map --game_args '{"size": 8}' --episodes 100 --max_new_tokens 192 --threads 1
  map-frames: >
    eval @map --game_args '{"frames": true}' --episodes 100 --max_new_tokens 192 --threads 1
tables:
  - columns: [solo, team, silent, lead]
    rows:
      SFT: map warm_start
      Then GRPO: map
      On 8×8: map-8x8
      With `frames`: map-frames
  - columns: [team, muted, swapped]
    rows:
      After GRPO: map

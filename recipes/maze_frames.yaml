# Train a pair to align its frames before it agrees on moves. docs/games.md describes the setting.
#
#     accelerate launch recipes/grpo_maze.py --config recipes/maze_frames.yaml [--preset gpu]
#
# These settings are untuned, and have only run on a tiny model.
output_dir: runs/maze-frames
level: map
game_args: {frames: true, spaced: true, patience: 4}
lead_in: none
credit: episode
max_completion_length: 128
warm_start_solo_script: expert
warm_start_team_script: expert
warm_start_curriculum:
  - {game_args: {size: 4}}
  - {weight: 2}

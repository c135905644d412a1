# Teach private frames by imitation, to a pair that plays the walk level. docs/maze.md describes the setting.
#
#     accelerate launch recipes/grpo_maze.py --preset walk --config recipes/maze_oriented.yaml \
#         --init_adapter runs/maze-shown/warm_start/adapter
output_dir: runs/maze-oriented
game_args: {frames: true, patience: 6}  # four messages pass before the first move
max_completion_length: 300
warm_start_solo_script: orienting
warm_start_team_script: orienting
warm_start_steps: 380
warm_start_learning_rate: 8.0e-4
warm_start_curriculum:  # bearings, surveys, first moves and whole games; the solo rows keep the search alive
  - {weight: 180, messages: 2, solo_share: 0.05, solo_messages: 5, twins: [solo_halves]}
  - {weight: 110, messages: 4, solo_share: 0.5, solo_messages: 5, twins: [solo_halves]}
  - {weight: 50, messages: 10, solo_share: 0}
  - {weight: 40, solo_share: 0}

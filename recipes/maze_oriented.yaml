# Teach private frames by imitation, to a pair that plays the walk level. docs/maze.md describes the setting.
#
#     accelerate launch recipes/grpo_maze.py --preset walk --config recipes/maze_oriented.yaml \
#         --init_adapter runs/maze-shown/warm_start/adapter
output_dir: runs/maze-oriented
game_args: {frames: true, patience: 6}  # four messages pass before the first move
max_completion_length: 300
warm_start_solo_script: orienting
warm_start_team_script: orienting
warm_start_steps: 340
warm_start_batch_size: 3
warm_start_learning_rate: 8.0e-4
warm_start_curriculum:  # bearings, surveys and the search, first moves, and whole games
  - {weight: 120, messages: 2, solo_share: 0.6, solo_messages: 2, twins: [solo_halves]}
  - {weight: 110, messages: 4, solo_share: 0.6, solo_messages: 5, twins: [solo_halves]}
  - {weight: 65, messages: 10, solo_share: 0}
  - {weight: 45, solo_share: 0}

# SFT on a few team episodes, after the walk preset's SFT on solo play. docs/games.md describes the level.
#
#     accelerate launch recipes/grpo_maze.py --preset walk --config recipes/maze_shown.yaml \
#         --init_adapter runs/maze-walk/warm_start/adapter
output_dir: runs/maze-shown
warm_start_steps: 30
warm_start_batch_size: 2
warm_start_learning_rate: 4.0e-4
warm_start_curriculum:
  - {team_episodes: 4, game_args: {size: 5, anywhere: true}, solo_share: 0.2, twins: [solo_halves]}

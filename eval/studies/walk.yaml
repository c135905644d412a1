# SFT on solo search, and then on four team episodes. Only the SFT adapters are used, so the rest of a run is minimal.
seeds: [42, 43]
runs:
  walk-solo: train maze --preset walk --max_steps 1 --tasks_per_step 1 --validation_episodes 1 --test_episodes 2
  walk-team-$seed: >
    train maze --preset walk --config recipes/maze_shown.yaml --init_adapter @walk-solo/warm_start/adapter --seed $seed
    --max_steps 1 --tasks_per_step 1 --validation_episodes 1 --test_episodes 2 --threads 1
  walk-$seed: eval @walk-team-$seed/warm_start/adapter --episodes 100 --max_new_tokens 300 --threads 1
  walk-8x8: >
    eval @walk-team-42/warm_start/adapter --game_args '{"size": 8}' --episodes 30 --max_new_tokens 400 --threads 1
tables:
  - columns: [team, silent, lead]
    rows:
      100 of the paper's mazes, seed $seed: walk-$seed
      30 of 8×8: walk-8x8

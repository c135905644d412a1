# XQuAD, split by article, from ask's adapter.
# $xquad is a file of the English questions of google-deepmind/xquad, in the columns of SQuAD, with each `title`.
keep_episodes: false
runs:
  xquad: >
    train dataset --preset cpu --dataset_name $xquad --game_args '{"group": "title"}' --init_adapter @ask-42
    --final_settings swapped --threads 1
  # Solo play is learnt by then, so most tasks are the team's. A new seed draws new ones.
  xquad-further: >
    train dataset --preset cpu --dataset_name $xquad --game_args '{"group": "title"}' --init_adapter @xquad
    --max_steps 24 --solo_share 0.17 --listener_cut_penalty 3 --lr_scheduler_type linear --seed 43 --save_strategy no
    --final_settings swapped --threads 1
tables:
  - columns: [solo, team, silent, swapped]
    rows:
      40 steps: xquad
      24 more, mostly as a team: xquad-further

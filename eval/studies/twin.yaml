# Twin credit's one recipe, with no flag but the data's columns. No episode is kept, since they quote the data.
# $xquad is a file of the English questions of google-deepmind/xquad, in the columns of SQuAD, with each `title`.
seeds: [42, 43, 44]
keep_episodes: false
runs:
  helpdesk-$seed: train dataset --dataset_name recipes/data/helpdesk.csv --seed $seed --threads 1
  helpdesk-controls: eval @helpdesk-43 --settings muted,swapped --episodes 40 --threads 1
  helpdesk-twin: eval @helpdesk-43/start --episodes 40 --threads 1
  ask-$seed: train ask --preset cpu --seed $seed --threads 1
  ask-42: train ask --preset cpu --final_settings muted swapped --threads 1
  ask-twin: eval @ask-42/start --threads 1
  xquad-$seed: >
    train dataset --dataset_name $xquad --game_args '{"group": "title"}' --seed $seed --threads 1
  xquad-42: >
    train dataset --dataset_name $xquad --game_args '{"group": "title"}' --final_settings muted swapped --threads 1
  xquad-twin: eval @xquad-42/start --threads 1
tables:
  - columns: [tasks, seeds, solo_before, team_before, solo, team, silent, reached, minutes, gigabytes]
    rows:
      The README's help desk: helpdesk-$seed
      Ask: ask-$seed
      XQuAD: xquad-$seed
  - columns: [tasks, solo, team, silent]
    rows:
      The help desk, seed 43: helpdesk-twin
      Ask: ask-twin
      XQuAD: xquad-twin
  - columns: [tasks, team, muted_0, muted_1, swapped_0, swapped_1]
    rows:
      The help desk, seed 43: helpdesk-controls
      Ask: ask-42
      XQuAD: xquad-42

# Twin credit's one recipe, with no flag but the data's columns. No episode is kept, since they quote the data.
# $xquad is a file of the English questions of google-deepmind/xquad, in the columns of SQuAD, with each `title`.
# $hotpot has HotpotQA's `question`, `answer` and two supporting passages, `first` and `second`.
# Each $babi_N has that bAbI task's `question`, `context`, `answer` and `split`.
seeds: [42]
keep_episodes: false
runs:
  helpdesk: train dataset --dataset_name recipes/data/helpdesk.csv --threads 1
  xquad-$seed: >
    train dataset --dataset_name $xquad --game_args '{"group": "title"}' --seed $seed --final_settings muted swapped
    --threads 1
  hotpot-$seed: >
    train dataset --dataset_name $hotpot --views question first second --seed $seed --final_settings muted swapped
    --threads 1
  babi-1-$seed: train dataset --dataset_name $babi_1 --seed $seed --final_settings swapped --threads 1
  babi-4-$seed: train dataset --dataset_name $babi_4 --seed $seed --final_settings swapped --threads 1
  babi-15-$seed: train dataset --dataset_name $babi_15 --seed $seed --final_settings swapped --threads 1
  ask-twin-$seed: train ask --preset cpu --seed $seed --final_settings muted swapped --threads 1
  hops-$seed: train ask --preset cpu --level hops --seed $seed --threads 1
tables:
  - columns: [tasks, solo_before, team_before, solo, team, silent, reached, minutes]
    rows:
      The README's help desk: helpdesk
      XQuAD: xquad-$seed
      HotpotQA, three agents: hotpot-$seed
      bAbI 1: babi-1-$seed
      bAbI 4: babi-4-$seed
      bAbI 15: babi-15-$seed
      Ask: ask-twin-$seed
      Ask, two hops: hops-$seed
  - columns: [team, muted_0, muted_1, swapped_0, swapped_1]
    rows:
      XQuAD: xquad-42
      HotpotQA: hotpot-42
      Ask: ask-twin-42
  - columns: [team, swapped_0]
    rows:
      bAbI 1: babi-1-42
      bAbI 4: babi-4-42
      bAbI 15: babi-15-42

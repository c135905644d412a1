# Twin credit's one recipe, with no flag but the data's columns. No episode is kept, since they quote the data.
# $xquad is a file of the English questions of google-deepmind/xquad, in the columns of SQuAD, with each `title`.
# $hotpot has HotpotQA's `question`, `answer` and two supporting passages, `first` and `second`.
# Each $babi_N has that bAbI task's `question`, `context`, `answer` and `split`.
seeds: [42, 43, 44]
keep_episodes: false
runs:
  helpdesk-$seed: train dataset --dataset_name recipes/data/helpdesk.csv --seed $seed --threads 1
  helpdesk-controls: eval @helpdesk-43 --settings muted,swapped --episodes 40 --threads 1
  helpdesk-twin: eval @helpdesk-43/start --episodes 40 --threads 1
  xquad-sft: eval @xquad-42/start --threads 1
  hotpot-sft: eval @hotpot-42/start --threads 1
  ask-sft: eval @ask-twin-42/start --threads 1
  xquad-$seed: >
    train dataset --dataset_name $xquad --game_args '{"group": "title"}' --seed $seed --threads 1
  hotpot-$seed: train dataset --dataset_name $hotpot --views question first second --seed $seed --threads 1
  babi-1-$seed: train dataset --dataset_name $babi_1 --seed $seed --final_settings swapped --threads 1
  babi-4-$seed: train dataset --dataset_name $babi_4 --seed $seed --final_settings swapped --threads 1
  babi-15-$seed: train dataset --dataset_name $babi_15 --seed $seed --final_settings swapped --threads 1
  ask-twin-$seed: train ask --preset cpu --seed $seed --threads 1
  hops-$seed: train ask --preset cpu --level hops --seed $seed --threads 1
  taught-$seed: >
    train dataset --dataset_name $xquad --game_args '{"group": "title"}' --answer none
    --teacher HuggingFaceTB/SmolLM2-360M-Instruct --seed $seed --threads 1
  taught-true-$seed: eval @taught-$seed --answer answers --threads 1
  ask-360M: train ask --preset cpu --model_name_or_path HuggingFaceTB/SmolLM2-360M-Instruct --threads 1
  # The first seed is also tested with the controls.
  xquad-42: >
    train dataset --dataset_name $xquad --game_args '{"group": "title"}' --final_settings muted swapped --threads 1
  hotpot-42: >
    train dataset --dataset_name $hotpot --views question first second --final_settings muted swapped --threads 1
  ask-twin-42: train ask --preset cpu --final_settings muted swapped --threads 1
  hotpot-44: train dataset --dataset_name $hotpot --views question first second --seed 44 --threads 2
  xquad-untrained-partner: eval @xquad-42 --partner HuggingFaceTB/SmolLM2-135M-Instruct --threads 1
  hotpot-untrained-partner: eval @hotpot-42 --partner HuggingFaceTB/SmolLM2-135M-Instruct --threads 1
tables:
  - columns: [tasks, seeds, solo_before, team_before, solo, team, silent, reached]
    rows:
      The README's help desk: helpdesk
      XQuAD: xquad-$seed
      HotpotQA: hotpot-$seed
      bAbI 1: babi-1-$seed
      bAbI 4: babi-4-$seed
      bAbI 15: babi-15-$seed
      Ask: ask-twin-$seed
      Ask, SmolLM2-360M: ask-360M
      Two hops: hops-$seed
  - columns: [threads, minutes, gigabytes]
    rows:
      The README's help desk: helpdesk
      HotpotQA, seed 44: hotpot-44
      HotpotQA, seed 43: hotpot-43
      XQuAD: xquad-43
      XQuAD with no labels: taught-42
      bAbI 1: babi-1-44
      bAbI 4: babi-4-42
      bAbI 15: babi-15-43
      Two hops: hops-44
      Ask, SmolLM2-360M: ask-360M
  - columns: [solo, team, silent]
    rows:
      Agreement with the teacher: taught-$seed
      F1 on the true answers: taught-true-$seed
  - columns: [team, muted_0, muted_1, swapped_0, swapped_1]
    rows:
      XQuAD: xquad-42
      HotpotQA: hotpot-42
      Ask: ask-twin-42
  - columns: [solo, team, swapped_0]
    rows:
      bAbI 1: babi-1-$seed
      bAbI 4: babi-4-$seed
      bAbI 15, seed $seed: babi-15-$seed
  - columns: [team, team_reversed]
    rows:
      XQuAD: xquad-untrained-partner
      HotpotQA: hotpot-untrained-partner

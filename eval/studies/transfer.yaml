# One adapter for two datasets and two games, tested on a dataset and a game that it never saw. $xquad is as in
# twin.yaml, and $babi_1 has that bAbI task's `question`, `context`, `answer` and `split`.
# Every player of a game has the same token limit and wording. The run's own tests are cut to one task.
keep_episodes: false
runs:
  mix: >
    train dataset --dataset_name recipes/data/helpdesk.csv --mix 'dataset{"dataset_name": "$babi_1"}' ask maze
    --validation_episodes 24 --eval_steps 16 --test_episodes 1 --threads 1
  mix-helpdesk: eval @mix --threads 1
  mix-babi-1: eval @mix --game dataset --dataset_name $babi_1 --episodes 100 --threads 1
  mix-ask: eval @mix --game ask --episodes 100 --threads 1
  mix-maze: eval @mix --game maze --episodes 100 --threads 1
  base-xquad: >
    eval HuggingFaceTB/SmolLM2-135M-Instruct --game dataset --dataset_name $xquad --game_args '{"group": "title"}'
    --max_new_tokens 64 --threads 1
  mix-twin-xquad: >
    eval @mix/start --game dataset --dataset_name $xquad --game_args '{"group": "title"}' --max_new_tokens 64 --threads 1
  mix-xquad: >
    eval @mix --game dataset --dataset_name $xquad --game_args '{"group": "title"}' --max_new_tokens 64
    --settings muted,swapped --threads 1
  base-drills: eval HuggingFaceTB/SmolLM2-135M-Instruct --game drills --episodes 20 --max_new_tokens 32 --threads 1
  mix-drills: eval @mix --game drills --episodes 20 --max_new_tokens 32 --threads 1
tables:
  - columns: [tasks, solo, team, silent, lead]
    rows:
      Help desk: mix-helpdesk
      bAbI 1: mix-babi-1
      Ask: mix-ask
      Maze `local`: mix-maze
  - columns: [tasks, solo, team, silent, lead]
    rows:
      XQuAD, base model: base-xquad
      XQuAD, the mix's solo SFT alone: mix-twin-xquad
      XQuAD, the mix: mix-xquad
      Drills, base model: base-drills
      Drills, the mix: mix-drills
  - columns: [team, muted, swapped]
    rows:
      XQuAD, the mix: mix-xquad

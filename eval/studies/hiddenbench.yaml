# HiddenBench as it is published, with an untrained model. $hiddenbench is its file of tasks.
keep_episodes: false
runs:
  hiddenbench: >
    eval HuggingFaceTB/SmolLM2-360M-Instruct --game dataset --dataset_name $hiddenbench --split all --max_new_tokens 64
    --game_args '{"views": "hidden_information", "shared": ["description", "shared_information"],
    "choices": "possible_answers", "answer": "correct_answer"}' --threads 1
tables:
  - columns: [solo, team, silent, gap]
    rows:
      HiddenBench, 360M: hiddenbench

# Twin credit and its rivals for equal time, each from the twin that seed 42 taught. The inputs are those of twin.yaml.
keep_episodes: false
runs:
  xquad-twin: >
    twin_arms.py twin 150 test --dataset_name $xquad --game_args '{"group": "title"}'
    --init_adapter @xquad-42/start --threads 1
  xquad-gradient: >
    twin_arms.py gradient 150 test --dataset_name $xquad --game_args '{"group": "title"}'
    --init_adapter @xquad-42/start --threads 1
  xquad-no-quotes: >
    twin_arms.py no-quotes 150 test --dataset_name $xquad --game_args '{"group": "title"}'
    --init_adapter @xquad-42/start --threads 1
  xquad-listener: >
    twin_arms.py listener 150 test --dataset_name $xquad --game_args '{"group": "title"}'
    --init_adapter @xquad-42/start --threads 1
  xquad-outcome: >
    twin_arms.py outcome 150 test --dataset_name $xquad --game_args '{"group": "title"}'
    --init_adapter @xquad-42/start --threads 1
  xquad-pipeline: >
    twin_arms.py pipeline 150 test --dataset_name $xquad --game_args '{"group": "title"}'
    --init_adapter @xquad-42/start --threads 1
  hotpot-twin: >
    twin_arms.py twin 300 test --dataset_name $hotpot --views question first second
    --init_adapter @hotpot-42/start --threads 1
  hotpot-no-quotes: >
    twin_arms.py no-quotes 300 test --dataset_name $hotpot --views question first second
    --init_adapter @hotpot-42/start --threads 1
  hotpot-gradient: >
    twin_arms.py gradient 300 test --dataset_name $hotpot --views question first second
    --init_adapter @hotpot-42/start --threads 1
  hotpot-listener: >
    twin_arms.py listener 300 test --dataset_name $hotpot --views question first second
    --init_adapter @hotpot-42/start --threads 1
  hotpot-outcome: >
    twin_arms.py outcome 300 test --dataset_name $hotpot --views question first second
    --init_adapter @hotpot-42/start --threads 1
  hotpot-pipeline: >
    twin_arms.py pipeline 300 test --dataset_name $hotpot --views question first second
    --init_adapter @hotpot-42/start --threads 1
  xquad-light-quotes-validation: >
    twin_arms.py light-quotes 150 validation --dataset_name $xquad --game_args '{"group": "title"}'
    --init_adapter @xquad-42/start --threads 1
  xquad-twin-validation: >
    twin_arms.py twin 150 validation --dataset_name $xquad --game_args '{"group": "title"}'
    --init_adapter @xquad-42/start --threads 1
  xquad-heavy-quotes-validation: >
    twin_arms.py heavy-quotes 150 validation --dataset_name $xquad --game_args '{"group": "title"}'
    --init_adapter @xquad-42/start --threads 1
tables:
  - columns: [steps, solo, team, silent]
    rows:
      Twin credit: xquad-twin
      With a policy gradient: xquad-gradient
      With no quotes: xquad-no-quotes
      Listener credit: xquad-listener
      GRPO on the outcome: xquad-outcome
      A pipeline written by hand: xquad-pipeline
  - columns: [steps, solo, team, silent]
    rows:
      Twin credit: hotpot-twin
      With a policy gradient: hotpot-gradient
      With no quotes: hotpot-no-quotes
      Listener credit: hotpot-listener
      GRPO on the outcome: hotpot-outcome
      A pipeline written by hand: hotpot-pipeline
  - columns: [tasks, team]
    rows:
      Weight 0.3: xquad-light-quotes-validation
      Weight 1: xquad-twin-validation
      Weight 3: xquad-heavy-quotes-validation

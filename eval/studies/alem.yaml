# ALEM's `cpu` preset on the 20 official worlds, with and without messages, and the scripts. It needs the extra `alem`.
# A run's own tests are cut to one world, since an untrained model would take long over 20.
seeds: [42, 43]
runs:
  alem-scripts: >
    eval scripted:expert --game alem --level compact --game_args '{"steps": 60}' --split validation --episodes 100
    --threads 1
  alem-$seed: train alem --preset cpu --seed $seed --test_episodes 1 --threads 1
  alem-messages-$seed: eval @alem-$seed --episodes 20 --dtype bfloat16 --threads 1
  alem-twin: eval @alem-43/start --episodes 20 --dtype bfloat16 --threads 1
  alem-no-messages: >
    eval @alem-42 --game_args '{"messages": false}' --episodes 20 --dtype bfloat16 --threads 1
  # No message arrives, but the prompt still asks for one, as in training.
  alem-withheld-$seed: >
    eval @alem-$seed --game_args '{"messages": false, "prompts":
    {"team": "Reply like <action>Move East</action><communication>Meet 3,4</communication>"}}'
    --episodes 20 --dtype bfloat16 --threads 1
tables:
  - columns: [tasks, solo, team, silent, lead, wins]
    metric: coordination
    rows:
      "`expert`, validation worlds": alem-scripts
      Solo SFT alone, seed 43: alem-twin
      Twin credit, seed $seed: alem-messages-$seed
  - columns: [team, silent, lead, wins]
    metric: coordination
    floors: {alem-messages-42: alem-no-messages}
    rows:
      Against messages off, seed 42: alem-messages-42
  - columns: [team, silent, lead, wins]
    metric: coordination
    floors: {alem-messages-42: alem-withheld-42, alem-messages-43: alem-withheld-43}
    rows:
      Against messages withheld, seed $seed: alem-messages-$seed

# ALEM's `cpu` preset on the 20 official worlds, with and without messages, and the scripts. It needs the extra `alem`.
# The run's own tests are cut to one world, since an untrained model would take long over 20.
runs:
  alem-scripts: >
    eval scripted:expert --game alem --level compact --game_args '{"steps": 60}' --split validation --episodes 100
    --threads 1
  alem: train alem --preset cpu --test_episodes 1 --threads 1
  alem-messages: eval @alem --episodes 20 --dtype bfloat16 --threads 1
  alem-twin: eval @alem/start --episodes 20 --dtype bfloat16 --threads 1
  alem-no-messages: >
    eval @alem --game_args '{"messages": false}' --episodes 20 --dtype bfloat16 --threads 1
  # No message arrives, but the prompt still asks for one, as in training.
  alem-withheld: >
    eval @alem --game_args '{"messages": false, "prompts":
    {"team": "Reply like <action>Move East</action><communication>Meet 3,4</communication>"}}'
    --episodes 20 --dtype bfloat16 --threads 1
tables:
  - columns: [tasks, solo, team, silent, lead, wins]
    metric: coordination
    rows:
      "`expert`, validation worlds": alem-scripts
      Twin credit, official worlds: alem-messages
  - columns: [team, silent, lead, wins]
    metric: coordination
    floors: {alem-messages: alem-no-messages}
    rows:
      Against messages off: alem-messages
  - columns: [team, silent, lead, wins]
    metric: coordination
    floors: {alem-messages: alem-withheld}
    rows:
      Against messages withheld: alem-messages

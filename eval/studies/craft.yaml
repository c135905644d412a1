# CRAFT's `solo-taught` preset on `mini`, and the same with no reward for any message.
runs:
  craft: train craft --preset solo-taught --threads 1
  craft-sft-only: >
    train craft --preset solo-taught --init_adapter @craft/warm_start/adapter --listener_message_weight 0 --threads 1
tables:
  - columns: [solo, team, silent, lead]
    rows:
      Solo SFT: craft warm_start
      Then listener credit: craft
      Or its supervised loss alone: craft-sft-only

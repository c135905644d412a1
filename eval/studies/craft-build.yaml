# CRAFT's `build`, from the last step on `mini`: two rounds of SFT for the builder, and then listener credit.
# Of the first round only the SFT adapter is used, so the rest of its run is minimal.
runs:
  craft-last-step: train craft --preset solo-taught --save_strategy no --threads 1
  craft-build-sft: >
    train craft --preset solo-taught --config recipes/craft_build.yaml --init_adapter @craft-last-step
    --warm_start_steps 190 --warm_start_optim adamw --warm_start_curriculum '{}' --seed 42
    --max_steps 1 --validation_episodes 1 --test_episodes 1 --threads 1
  craft-build: >
    train craft --preset solo-taught --config recipes/craft_build.yaml --init_adapter @craft-build-sft/warm_start/adapter
    --save_strategy no --threads 1
tables:
  - columns: [solo, team, silent, lead]
    rows:
      Solo SFT: craft-build warm_start
      Then listener credit: craft-build

# Which signal gives ask's gain, and whether the pair has a private code.
# The first three arms' steps took equal time. With no checkpoint to choose from, a run tests its last step.
keep_episodes: false
runs:
  ask-listener: train ask --preset cpu --credit listener --solo_share 0 --threads 1
  ask-sft-only: >
    train ask --preset cpu --solo_share 0 --listener_message_weight 0 --max_steps 81 --save_strategy no --threads 1
  ask-outcome-only: >
    train ask --preset cpu --solo_share 0 --credit episode --max_steps 138 --save_strategy no --threads 1
  ask-other-seed: eval @ask-42 --partner @ask-43 --threads 1
  ask-pretrained-partner: eval @ask-42 --partner HuggingFaceTB/SmolLM2-135M-Instruct --threads 1
tables:
  - columns: [solo, team]
    rows:
      Listener credit, 40 steps: ask-listener
      Its supervised loss alone, 81 steps: ask-sft-only
      GRPO on the outcome alone, 138 steps: ask-outcome-only
  - columns: [team, team_reversed]
    rows:
      Seed 42 asks seed 43: ask-other-seed
      Seed 42 asks the pretrained model: ask-pretrained-partner

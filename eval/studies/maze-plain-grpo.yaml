# GRPO on the outcomes of whole episodes, from the preset's SFT. Its 66 steps took as long as the preset's.
runs:
  maze-plain-grpo: >
    train maze --preset cpu --init_adapter @maze-42/warm_start/adapter --credit episode --lead_in none --hard_share 0
    --num_generations 8 --tasks_per_step 6 --max_steps 66 --save_strategy no --threads 1
tables:
  - columns: [team]
    rows:
      Plain GRPO: maze-plain-grpo

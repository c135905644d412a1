# Two hops, after ask_hops.yaml. The pair now wins often enough to learn from the outcome alone.
#
#     accelerate launch recipes/grpo_ask.py --config recipes/ask_hops_outcome.yaml --init_adapter runs/ask-hops
output_dir: runs/ask-hops-outcome
level: hops
credit: episode
temperature: 1.2
tasks_per_step: 10
num_generations: 8
learning_rate: 2e-4
max_steps: 30
eval_steps: 10
save_steps: 10
validation_episodes: 40

# Two hops, from an adapter of ask's first level: first the talk, and then the answer. docs/ask.md describes the level.
#
#     accelerate launch recipes/grpo_ask.py --config recipes/ask_hops.yaml --init_adapter runs/ask-cpu
#     accelerate launch recipes/grpo_ask.py --config recipes/ask_hops.yaml --init_adapter runs/ask-hops \
#         --listener_outcome_weight 4 --learning_rate 2e-4 --max_steps 10 --output_dir runs/ask-hops-answer
output_dir: runs/ask-hops
level: hops
# The supervised answer step wipes out the name in the second question, even once the pair has learnt it.
listener_answer_weight: 0
listener_cut_penalty: 3  # or a holder lists all the notes that fit
# The first level's adapter seldom names a person in its second question.
temperature: 1.2
num_generations: 12
max_steps: 40
eval_steps: 5
save_steps: 5
validation_episodes: 24

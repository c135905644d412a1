# Two hops, from an adapter of ask's first level: first the talk, and then the answer. docs/ask.md describes the level.
#
#     accelerate launch recipes/grpo_ask.py --config recipes/ask_hops.yaml --init_adapter runs/ask-cpu
#     accelerate launch recipes/grpo_ask.py --config recipes/ask_hops.yaml --init_adapter runs/ask-hops \
#         --listener_answer_weight 1 --max_steps 10 --output_dir runs/ask-hops-answer
output_dir: runs/ask-hops
level: hops
# While the holders still fail, the answer step teaches seat 0 to guess, and its questions take on the form of a guess.
listener_answer_weight: 0
listener_cut_penalty: 3  # or a holder lists all the notes that fit
# The first level's adapter seldom names a person in its second question.
temperature: 1.2
num_generations: 12
max_steps: 40
eval_steps: 5
save_steps: 5
validation_episodes: 24

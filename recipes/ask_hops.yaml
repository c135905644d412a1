# Two hops, from an adapter of ask's first level. docs/games.md describes the level.
# This first stage finds the second question, and ask_hops_outcome.yaml goes on from it.
#
#     accelerate launch recipes/grpo_ask.py --config recipes/ask_hops.yaml --init_adapter runs/ask-cpu
output_dir: runs/ask-hops
level: hops
# The supervised answer step wipes out the name in the second question, even once the pair has learnt it.
listener_answer_weight: 0
listener_cut_penalty: 3  # or a holder lists all the notes that fit
# The first level's adapter seldom names a person in its second question.
temperature: 1.2
num_generations: 12
# Keep it short. Once a reader is confidently wrong, the key's log-probability rewards vague messages.
max_steps: 20
eval_steps: 5
save_steps: 5
validation_episodes: 24

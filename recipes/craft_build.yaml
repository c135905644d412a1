# CRAFT's `build`, after the preset solo-taught on `mini` and a first round of SFT for the builder.
# docs/games.md describes the levels.
# This trains all three in turn, and leaves the team in runs/craft-build/adapter:
#
#     python eval/run.py craft-build
output_dir: runs/craft-build
level: build
game_args:
  key_script: methodical
  prompts:  # the demonstrations give the rules, so the prompts need not
    director: Tell the builder about your wall.
    builder: Build what the walls show, one move a turn.
roles: [builder, director, director, director]
warm_start_roles: [builder]  # the directors keep what they learnt on `mini`
warm_start_solo_script: methodical  # a small model learns the notation from `expert`, but not which move is due
lead_in: methodical
warm_start_steps: 120
warm_start_optim: muon
warm_start_learning_rate: 1.0e-3
warm_start_curriculum:
  - {game_args: [{turns: 8}, {turns: 24}]}  # more early boards, since an early mistake spoils the rest
seed: 43  # or the second round of SFT would repeat the first one's boards
warm_start_batch_size: 6
seat_max_tokens: [96, 40, 40, 40]
tasks_per_step: 5
max_steps: 24
eval_steps: 12
save_steps: 2
validation_episodes: 4
test_episodes: 20

# The default command's time on two commits. Make the runs `-before` on the commit that you compare with, and take them in.
# $xquad and the run xquad-43 are those of twin.yaml.
keep_episodes: false
runs:
  ask-before: train ask --preset cpu --threads 1
  ask-after: train ask --preset cpu --threads 1
  xquad-after: >
    train dataset --dataset_name $xquad --game_args '{"group": "title"}' --seed 43 --threads 1
tables:
  - columns: [team, minutes, gigabytes]
    rows:
      Ask, before: ask-before
      Ask: ask-after
      XQuAD, before: xquad-43
      XQuAD: xquad-after

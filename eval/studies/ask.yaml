# Ask by listener credit, with three seeds, and whether the pair needs its messages.
seeds: [42, 43, 44]
runs:
  ask-$seed: train ask --preset cpu --credit listener --seed $seed --threads 1
  ask-controls: eval @ask-42 --settings muted,swapped --threads 1
tables:
  - columns: [solo, team, silent, lead]
    rows:
      Pretrained: ask-42 base
      Seed $seed: ask-$seed
      Mean: ask-$seed
  - columns: [team, muted, swapped]
    rows:
      Seed 42: ask-controls

# Ask's level `hops`, from each seed's adapter of the first level: listener credit, and then GRPO on the outcome.
seeds: [42, 43, 44]
runs:
  hops-listener-$seed: >
    train ask --preset cpu --config recipes/ask_hops.yaml --init_adapter @ask-$seed --seed $seed --threads 1
  hops-outcome-$seed: >
    train ask --preset cpu --config recipes/ask_hops_outcome.yaml --init_adapter @hops-listener-$seed --seed $seed
    --threads 1
tables:
  - columns: [solo, team, silent, lead]
    rows:
      Before: hops-listener-$seed base
      After: hops-outcome-$seed

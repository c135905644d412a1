# The `expert` scripts beside the floor. $structures is structures_dataset_20.json, by CRAFT's authors.
keep_episodes: false
runs:
  expert-local: eval scripted:expert --game maze --level local
  expert-map: eval scripted:expert --game maze --level map
  expert-craft-paper: eval scripted:expert --game craft --level paper --tasks $structures --samples_per_task 10
tables:
  - columns: [solo, team, silent]
    rows:
      Maze `local`: expert-local
      Maze `map`: expert-map
      CRAFT `paper`: expert-craft-paper

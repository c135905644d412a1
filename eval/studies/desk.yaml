# The help desk as a program, by quote credit.
keep_episodes: false
runs:
  desk: >
    train dataset --dataset_name recipes/helpdesk/tickets.csv --program recipes.helpdesk.app:helpdesk
    --solo_program recipes.helpdesk.app:alone --final_settings muted --threads 1
tables:
  - columns: [tasks, team_before, solo, team, silent, muted_records, minutes]
    rows:
      Help desk: desk

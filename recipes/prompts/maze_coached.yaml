# The control that needs no team training, for the maze's `local` level: does good advice alone close the gap?
team: >-
  Reach the goal. A wall ends the game. Be brief and end like "Move up". Your partner sees the ? cells.
  Repeat your partner's last move unless you see a wall there. If you do, name another move.

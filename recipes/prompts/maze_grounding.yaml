# The control that needs no training: does good advice alone close the gap?
# For the maze's `map` and `paper` levels: add --prompts recipes/prompts/maze_grounding.yaml
advice: |
  Before any move, build common ground:
  1. Fix the terms. Cells are (row, column), counted from 0 at the top left, and "down" raises the row.
  2. Send your whole map, a row per line, exactly as you see it, and ask for your partner's.
  3. Fill in every ? from your partner's map, and plan the whole route on the result.
  With every move, state the cell that you are on and the cell that you would enter. Check each proposal against
  your own map before you accept it. If it enters a wall, or your partner has lost track of the token, say so.

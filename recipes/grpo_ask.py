"""A model with no demonstrations of team play learns to ask its partner, by twin credit.

    accelerate launch recipes/grpo_ask.py [--preset smoke|cpu|gpu] [--config FILE.yaml] [flags]

This is `collabtrain train ask`. For a script to change, copy grpo_maze.py.
"""

from collabtrain.cli.train import train

if __name__ == "__main__":
    train("ask")

"""Three directors and a builder learn to build a block structure together, with GRPO.

    accelerate launch recipes/grpo_craft.py [--preset smoke|cpu|solo-taught|gpu] [--config FILE.yaml] [flags]

This is `collabtrain train craft`. For a script to change, copy grpo_maze.py.
"""

from collabtrain.cli.train import train

if __name__ == "__main__":
    train("craft")

"""Agents learn to time their actions together on short drills.

    accelerate launch recipes/grpo_drills.py [--preset smoke|cpu|induced|gpu] [--config FILE.yaml] [flags]

This is `collabtrain train drills`. For a script to change, copy grpo_maze.py.
"""

from collabtrain.cli.train import train

if __name__ == "__main__":
    train("drills")

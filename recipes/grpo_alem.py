"""Three agents learn to coordinate in ALEM, on short windows of play.

    accelerate launch recipes/grpo_alem.py [--preset smoke|cpu|gpu] [--config FILE.yaml] [flags]

It needs the extra: pip install '.[alem]'. This is `collabtrain train alem`. For a script to change, copy grpo_maze.py.
"""

from collabtrain.cli.train import train

if __name__ == "__main__":
    train("alem")

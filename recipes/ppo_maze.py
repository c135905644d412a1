"""Two small models learn to solve the split maze together, with PPO and a critic that sees the true state.

    accelerate launch recipes/ppo_maze.py [--preset smoke|cpu|gpu] [--config FILE.yaml] [flags]

This is `collabtrain train maze --algo ppo`. For a script to change, copy grpo_maze.py.
"""

from collabtrain.cli.train import train

if __name__ == "__main__":
    train("maze", algo="ppo")

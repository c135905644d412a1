"""Agents learn to answer from your own rows of split information, by twin credit.

    accelerate launch recipes/grpo_dataset.py --dataset_name FILE_OR_HUB_ID [--views COLUMN...] [--answer COLUMN]

This is `collabtrain train dataset`. For a script to change, copy grpo_maze.py.
"""

from collabtrain.cli.train import train

if __name__ == "__main__":
    train("dataset")

"""`python -m collabtrain`, which is what `accelerate launch -m collabtrain` runs."""

from collabtrain.cli import main

main()

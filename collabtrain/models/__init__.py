"""Running a causal language model: loading it, sampling from it and scoring tokens with it."""

from collabtrain.errors import first_line


def first_sentence(error: BaseException) -> str:
    """PEFT and PyTorch follow the cause with advice that is not meant for our users."""
    return first_line(error).partition(". ")[0].rstrip(".")

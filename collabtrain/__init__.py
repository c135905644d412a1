"""Train small language models to collaborate, and measure whether it worked."""

import logging
import os

import lazy_loader

# JAX would otherwise reserve three quarters of the GPU, which the language model needs.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
# PEFT imports bitsandbytes if it is installed, which on some CPUs warns of a 4-bit kernel that we never use.
logging.getLogger("bitsandbytes.backends.cpu.ops").setLevel(logging.ERROR)

__version__ = "0.1.0"

# The public names are listed in `__init__.pyi`. They load on first use, so that `--help` imports neither torch nor
# JAX, and a game imports no torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

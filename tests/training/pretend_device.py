"""Runs a script with a device called `pretend`. It keeps its numbers on the CPU, but is as strict as a GPU.

python tests/training/pretend_device.py SCRIPT [ARGUMENTS]
"""

import functools
import os
import runpy
import sys

import torch
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

aten = torch.ops.aten
_setup_privateuseone_for_python_backend("pretend")
DEVICE = torch.device("pretend", 0)
COPIES = (aten.copy_, aten._to_copy, aten._copy_from, aten._has_compatible_shallow_copy_type)
INDEXING = (aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_)  # their indices may be on the CPU


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, held):
        layout = {"strides": held.stride(), "storage_offset": held.storage_offset(), "dtype": held.dtype}
        tensor = torch.Tensor._make_wrapper_subclass(cls, held.shape, device=DEVICE, **layout)
        tensor.held = held
        return tensor

    def tolist(self):
        return self.held.tolist()

    def __reduce_ex__(self, protocol):
        return self.held.__reduce_ex__(protocol)

    def untyped_storage(self):
        return self.held.untyped_storage()

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        return run(op, *args, **kwargs or {})


def run(op, *args, **kwargs):
    if op.overloadpacket is aten._copy_from:
        op, args = aten.copy_.default, (args[1], args[0])
    checked = [args[0], *args[2:]] if op.overloadpacket in INDEXING else [args, kwargs]
    strays = [leaf for leaf in tree_leaves(checked) if isinstance(leaf, torch.Tensor) and leaf.is_cpu and leaf.dim()]
    if strays and op.overloadpacket not in COPIES:
        raise RuntimeError(f"{op} got a tensor that was left on the CPU, of shape {strays[0].shape}")
    holders = {id(leaf.held): leaf for leaf in tree_leaves([args, kwargs]) if isinstance(leaf, OnDevice)}
    to_cpu = kwargs.get("device") == torch.device("cpu") or (op.overloadpacket is aten.copy_ and args[0].is_cpu)
    args, kwargs = tree_map(lambda leaf: getattr(leaf, "held", leaf), (args, kwargs))
    result = op(*args, **kwargs | ({"device": "cpu"} if kwargs.get("device") else {}))

    def wrapped(leaf):
        if not isinstance(leaf, torch.Tensor) or to_cpu:
            return leaf
        return holders[id(leaf)] if op._schema.is_mutable and id(leaf) in holders else OnDevice(leaf)

    return tree_map(wrapped, result)


library = torch.library.Library("_", "IMPL")
library.fallback(run, "PrivateUse1")
kernels = torch.library.Library("aten", "IMPL")  # `torch.tensor` calls these where no subclass or fallback is heard
for copy in (aten._copy_from.default, aten.copy_.default):
    kernels.impl(copy, functools.partial(run, copy), "PrivateUse1")
for name, value in {
    "get_amp_supported_dtype": lambda: [torch.bfloat16],
    "get_rng_state": lambda *_: torch.get_rng_state(),
    "set_rng_state": lambda *_: None,
}.items():
    setattr(torch.pretend, name, value)
torch.accelerator.empty_cache = lambda: None

if __name__ == "__main__":
    from transformers import TrainingArguments

    try:
        torch.ones(2, device=DEVICE) + torch.ones(2)
    except RuntimeError as error:
        print(f"Refused: {error}")
    os.environ["ACCELERATE_TORCH_DEVICE"] = "pretend:0"
    TrainingArguments.device = property(lambda args: (args._setup_devices, DEVICE)[1])
    from accelerate import Accelerator

    Accelerator.device = DEVICE
    sys.argv.pop(0)
    runpy.run_path(sys.argv[0], run_name="__main__")

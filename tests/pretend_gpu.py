"""A device that is not the host, on any machine: it counts what a GPU's time would go on.

Its tensors compute on the CPU. As on a GPU, they cannot be mixed with the host's or read by NumPy.
"""

from collections import Counter
from unittest.mock import patch

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

DEVICE = torch.device("cpu", 1)
aten = torch.ops.aten
# The host must know their result, or its size, before it can go on.
READS = {aten._local_scalar_dense, aten.nonzero, aten.equal, aten.masked_select, aten.allclose}
TAKE_HOST_INDICES = {aten.index, aten.index_put_, aten.index_put}


class Remote(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, values):
        layout = values.shape, values.stride(), values.storage_offset()
        remote = cls._make_wrapper_subclass(cls, *layout, dtype=values.dtype, device=DEVICE)
        remote.values_ = values
        return remote

    @classmethod
    def __torch_dispatch__(cls, *call, **options):
        raise AssertionError("a tensor of the device was used outside `PretendGpu`")

    def tolist(self):
        return self.cpu().tolist()

    def new_tensor(self, values):
        return torch.tensor(values, dtype=self.dtype).to(DEVICE)


def _made_then_moved(make):
    """`torch.tensor` moves its values without the dispatcher's knowledge."""

    def moved(*values, device=None, **options):
        made = make(*values, **options)
        return made if device is None else made.to(device)

    return moved


class PretendGpu(TorchDispatchMode):
    """`sent` and `fetched` list the shape of each transfer. `waits` counts the times that the
    host stops until the device has caught up, and `kernels` all other work."""

    def __init__(self):
        super().__init__()
        makers = {name: _made_then_moved(getattr(torch, name)) for name in ("tensor", "as_tensor")}
        self._makers = patch.multiple(torch, **makers)
        self.reset()

    def reset(self):
        self.sent, self.fetched, self.waits, self.kernels = [], [], 0, Counter()

    def __enter__(self):
        self._makers.start()
        return super().__enter__()

    def __exit__(self, *error):
        super().__exit__(*error)
        self._makers.stop()

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs, op = kwargs or {}, func.overloadpacket
        tensors = [one for one in tree_leaves((args, kwargs)) if torch.is_tensor(one)]
        there = [isinstance(one, Remote) for one in tensors]
        lands_there = kwargs["device"] == DEVICE if kwargs.get("device") else any(there)
        if op is aten.copy_ or op is aten._to_copy:
            lands_there = there[0] if op is aten.copy_ else lands_there
            if lands_there != there[-1]:
                (self.sent if lands_there else self.fetched).append(tuple(tensors[-1].shape))
                self.waits += not (lands_there and kwargs.get("non_blocking"))
        elif any(there):
            strays = [one for one in tensors if not isinstance(one, Remote) and one.ndim]
            assert not strays or (op in TAKE_HOST_INDICES and there[0]), f"{func} mixes devices"
            self.sent += [tuple(one.shape) for one in strays]
            self.waits += len(strays) + (op in READS)
        if lands_there and not func.is_view:
            self.kernels[op.__name__] += 1
        if kwargs.get("device"):
            kwargs = kwargs | {"device": torch.device("cpu")}
        plain, options = tree_map_only(Remote, lambda one: one.values_, (args, kwargs))
        result = func(*plain, **options)
        if args and plain[0] is result and not func.is_view:
            return args[0]
        return tree_map_only(torch.Tensor, Remote, result) if lands_there else result

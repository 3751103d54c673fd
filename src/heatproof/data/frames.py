"""Framed images, kept in memory up to a bound so that they are not prepared again."""

from collections import OrderedDict
from collections.abc import Hashable
from threading import Lock

import torch
from torch import Tensor


class KeptFrames:
    """At most `room` bytes of the frames used last. They lose nothing, so no result depends on it.

    Grey is kept as one channel, and 8-bit levels as bytes.
    """

    def __init__(self, room: int) -> None:
        self._room, self._held = room, 0
        self._kept: OrderedDict[Hashable, tuple[Tensor, int]] = OrderedDict()
        self._lock = Lock()

    def __contains__(self, key: Hashable) -> bool:
        return key in self._kept

    def keep(self, key: Hashable, framed: Tensor) -> None:
        if key in self:
            return
        packed = framed[:1] if torch.equal(framed, framed[:1].expand_as(framed)) else framed
        levels = (packed * 255).round_().byte()
        packed = levels if torch.equal(levels / 255, packed) else packed.clone()
        with self._lock:
            if packed.nbytes <= self._room and key not in self:
                self._kept[key] = packed, len(framed)
                self._held += packed.nbytes
            while self._held > self._room:
                self._held -= self._kept.popitem(last=False)[1][0].nbytes

    def get(self, key: Hashable) -> Tensor | None:
        with self._lock:
            if key not in self:
                return None
            self._kept.move_to_end(key)
            packed, channels = self._kept[key]
        framed = packed / 255 if packed.dtype == torch.uint8 else packed
        return framed.expand(channels, *framed.shape[1:])

    def clear(self) -> None:
        with self._lock:
            self._kept.clear()
            self._held = 0

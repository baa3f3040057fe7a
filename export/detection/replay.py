"""Samples that other processes draw, kept on the training device so that each can be learned from again."""

import gc
import mmap
import multiprocessing
import os
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from export.steps import DEVICE

Tensor = Any
Draw = Callable[[random.Random], Sequence[NDArray[Any]]]  # a sample: arrays that always have the same shapes

FORK = multiprocessing.get_context("fork")  # workers share the corpus
WORKERS = max(1, (os.cpu_count() or 1) - 2)
ON_GPU = DEVICE.type == "cuda"
MEMORY = 16e9 if ON_GPU else 3e8  # bytes
BATCHING = 8 if ON_GPU else 1  # multiplies the samples in a step
USES = 2  # of each sample, or more if the workers cannot keep up

os.register_at_fork(after_in_child=gc.freeze)  # a worker that freed a tensor on the GPU would crash


def shared(like: NDArray[Any], count: int) -> NDArray[Any]:
    """Room for `count` such arrays, which forked processes see too."""
    return np.frombuffer(mmap.mmap(-1, count * like.nbytes), like.dtype).reshape(count, *like.shape)


class ReplayBuffer:
    def __init__(self, draw: Draw) -> None:
        self.draw, self.free, self.ready = draw, FORK.SimpleQueue(), FORK.SimpleQueue()
        parts = draw(random.Random(0))
        self.slots = [shared(part, 16 * WORKERS) for part in parts]
        self.capacity = int(MEMORY / sum(part.nbytes for part in parts))
        self.stored = [
            torch.empty(self.capacity, *part.shape, dtype=torch.from_numpy(part).dtype, device=DEVICE)
            for part in parts
        ]
        self.count, self.due, self.filled = 0, 0.0, torch.zeros((), device=DEVICE)
        for slot in range(len(self.slots[0])):
            self.free.put(slot)

    @contextmanager
    def drawing(self) -> Iterator[None]:
        self.workers = [FORK.Process(target=self._work, daemon=True) for _ in range(WORKERS)]
        for worker in self.workers:
            worker.start()
        try:
            while self.count < len(self.slots[0]):
                self.refill(len(self.slots[0]))
                self.workers[0].join(0.01)
            yield
        finally:
            for worker in self.workers:
                worker.kill()

    def _work(self) -> None:
        rng = random.Random()
        while True:
            slot = self.free.get()
            for slots, part in zip(self.slots, self.draw(rng), strict=True):
                slots[slot] = part
            self.ready.put(slot)

    def refill(self, used: float) -> None:
        """Take in fresh samples for so many used ones. That stalls a GPU, so it takes many at once."""
        self.due += used / USES
        if self.due < len(self.slots[0]) / 2:
            return
        if not all(worker.is_alive() for worker in self.workers):
            raise RuntimeError("a process that draws samples has stopped")
        taken = list[int]()
        while len(taken) < self.due and not self.ready.empty():
            taken.append(self.ready.get())
        fresh = [torch.from_numpy(slots[taken]) for slots in self.slots]
        for slot in taken:
            self.free.put(slot)
        fresh = [part.to(DEVICE) for part in fresh]
        rows = torch.arange(self.count, self.count + len(taken), device=DEVICE) % self.capacity
        for stored, part in zip(self.stored, fresh, strict=True):
            stored[rows] = part
        self.count, self.due = self.count + len(taken), 0
        self.filled.fill_(min(self.count, self.capacity))

    def batch(self, count: int, parts: slice = slice(None)) -> list[Tensor]:
        """Some parts of `count` samples, each joined along its first axis."""
        rows = (torch.rand(count, device=DEVICE) * (self.filled - 0.01)).long()
        return [stored[rows].flatten(0, 1) for stored in self.stored[parts]]

"""Take training steps for a given time, on a GPU if there is one."""

import time
from collections.abc import Callable, Iterator
from typing import Any

import torch

DEVICE: Any = torch.device("cuda" if torch.cuda.is_available() else "cpu")
_REHEARSALS = 3  # in which libraries choose their kernels and optimisers make their state


def progress(seconds: float, done: float = 0.0) -> Iterator[float]:
    """The share of the time that has passed, before each step. `done` is that of an earlier run."""
    start = time.monotonic() - done * seconds
    while done < 1:
        yield done
        done = (time.monotonic() - start) / seconds


def captured(step: Callable[[], None]) -> Callable[[], None]:
    """On a GPU, a replay of `step` as one CUDA graph: launching its small kernels one by one takes longer.

    `step` is called a few times first. It must keep to the same tensors and shapes, and read none of them
    on the host. Its caller changes its inputs, such as a learning rate, in place.
    """
    if DEVICE.type != "cuda":
        return step
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(_REHEARSALS):
            step()
    torch.cuda.current_stream().wait_stream(stream)
    with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
        step()
    replay: Callable[[], None] = graph.replay
    return replay

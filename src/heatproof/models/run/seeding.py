"""Holding still the global generators that the user's code may draw from."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed them all, then put them back."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    accelerators = [] if device.type == "cpu" else [device]
    try:
        with torch.random.fork_rng(accelerators, device_type=device.type):
            torch.default_generator.manual_seed(seed)
            if accelerators:
                state = torch.Generator(device).manual_seed(seed).get_state()
                torch.get_device_module(device).set_rng_state(state, device)
            random.seed(seed)
            np.random.seed(seed % 2**32)
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


def generator_states(device: torch.device) -> dict[str, object]:
    """By library; a state changes with every draw."""
    states = [torch.get_rng_state()]
    if device.type != "cpu":
        states.append(torch.get_device_module(device).get_rng_state(device))
    _, words, *position = np.random.get_state()
    return {
        "torch": [state.numpy().tobytes() for state in states],
        "NumPy": (np.asarray(words).tobytes(), position),
        "Python's random": random.getstate(),
    }

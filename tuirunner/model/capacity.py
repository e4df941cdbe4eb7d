"""What a runner has for its jobs to share."""

from collections.abc import Mapping
from typing import NamedTuple


class Capacity(NamedTuple):
    cpus: float
    memory: int  # bytes
    gpus: tuple[str, ...]  # each as CUDA_VISIBLE_DEVICES would name it
    resources: Mapping[str, float]

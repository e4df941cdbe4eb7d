"""This machine's NVIDIA cards, through NVML.

NVML is started for each look and then shut down, because a process that keeps it open stands in the
way of resetting a card or reloading the driver.
"""

import logging
import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import pynvml
from pynvml import NVMLError

logger = logging.getLogger(__name__)


class _Card(NamedTuple):
    name: str  # its number in nvidia-smi, or for an instance of a card that MIG divides, its UUID
    number: int
    uuid: str
    handle: Any

    def is_called(self, word: str) -> bool:
        """As CUDA_VISIBLE_DEVICES may name it, where the start of a UUID will do."""
        if word.isascii() and word.isdigit():
            return int(word) == self.number
        return word.startswith(("GPU-", "MIG-")) and (
            self.uuid.startswith(word) or self.name.startswith(word)
        )


def visible() -> tuple[str, ...]:
    """Those within this process's CUDA_VISIBLE_DEVICES."""
    try:
        with _cards() as cards:
            if (listed := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
                words = [word.strip() for word in listed.split(",")]
                if any(map(str.isdigit, words)):
                    _warn_if_numbered_otherwise(cards)
                cards = _called(words, cards)
            return tuple(dict.fromkeys(card.name for card in cards))
    except NVMLError as error:
        if error.value != pynvml.NVML_ERROR_LIBRARY_NOT_FOUND:
            logger.warning("this runner has no GPUs, because NVML says: %s", error)
        return ()


def _called(words: list[str], cards: list[_Card]) -> list[_Card]:
    """As CUDA does, it stops at a word that does not name exactly one card."""
    chosen = []
    for word in words:
        found = [card for card in cards if card.is_called(word)]
        if len({card.number for card in found}) != 1:
            break
        chosen += found
    return chosen


def _warn_if_numbered_otherwise(cards: list[_Card]) -> None:
    """By default CUDA numbers unlike cards from the fastest, an order that NVML does not tell."""
    if os.environ.get("CUDA_DEVICE_ORDER") != "PCI_BUS_ID":
        whole = (card for card in cards if card.name.isdigit())
        if len({pynvml.nvmlDeviceGetName(card.handle) for card in whole}) > 1:
            logger.warning(
                "the numbers in CUDA_VISIBLE_DEVICES are read as nvidia-smi shows them, and CUDA "
                "may order these unlike cards differently: set CUDA_DEVICE_ORDER=PCI_BUS_ID"
            )


def users(devices: Collection[str]) -> dict[str, set[int]]:
    """The processes that compute on each device, by their ids outside any container. A device of
    which NVML cannot tell has none."""
    found: dict[str, set[int]] = {device: set() for device in devices}
    with suppress(NVMLError), _cards() as cards:
        for device in devices:
            for card in _called([device], cards):
                with suppress(NVMLError):
                    running = pynvml.nvmlDeviceGetComputeRunningProcesses(card.handle)
                    found[device].update(process.pid for process in running)
    return found


@contextmanager
def _cards() -> Iterator[list[_Card]]:
    pynvml.nvmlInit()
    try:
        cards: list[_Card] = []
        for number in range(pynvml.nvmlDeviceGetCount()):
            with suppress(NVMLError):  # it is closed to this user, or has fallen off the bus
                cards += _parts_of(number)
        yield cards
    finally:
        pynvml.nvmlShutdown()


def _parts_of(number: int) -> Iterator[_Card]:
    """The card itself, or if MIG divides it, its instances."""
    handle = pynvml.nvmlDeviceGetHandleByIndex(number)
    uuid, is_divided = pynvml.nvmlDeviceGetUUID(handle), False
    with suppress(NVMLError):  # most cards have no such mode
        is_divided = pynvml.nvmlDeviceGetMigMode(handle)[0] == pynvml.NVML_DEVICE_MIG_ENABLE
    if not is_divided:
        yield _Card(str(number), number, uuid, handle)
        return
    for place in range(pynvml.nvmlDeviceGetMaxMigDeviceCount(handle)):
        with suppress(NVMLError):  # no instance is in this place
            instance = pynvml.nvmlDeviceGetMigDeviceHandleByIndex(handle, place)
            yield _Card(pynvml.nvmlDeviceGetUUID(instance), number, uuid, instance)

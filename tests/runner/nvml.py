"""A stand-in for libnvidia-ml, beneath the real nvidia-ml-py.

Each method is a C function of NVML, and gives the statuses that nvml.h documents for it.
"""

import ctypes
from dataclasses import dataclass, field

import pynvml


@dataclass
class Card:
    uuid: str
    model: str = "NVIDIA A100"
    pids: list = field(default_factory=list)
    instances: dict | None = None  # by their places, if MIG divides it
    status: int = pynvml.NVML_SUCCESS  # of asking for its handle


class Library:
    def __init__(self, monkeypatch, cards):
        self.cards = cards
        self.status = pynvml.NVML_SUCCESS  # of starting it
        self.starts = self.users = 0
        self._handles = []
        monkeypatch.setattr(pynvml, "nvmlLib", self)
        monkeypatch.setattr(pynvml, "_nvmlGetFunctionPointer_cache", {})
        for name in ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER"):
            monkeypatch.delenv(name, raising=False)

    def _give(self, card, out):
        self._handles.append(card)
        ctypes.cast(out, ctypes.POINTER(ctypes.c_void_p))[0] = len(self._handles)
        return pynvml.NVML_SUCCESS

    def _card(self, handle):
        assert self.users, "NVML is not started"
        return self._handles[ctypes.cast(handle, ctypes.c_void_p).value - 1]

    def nvmlInitWithFlags(self, flags):
        self.starts += 1
        self.users += not self.status
        return self.status

    def nvmlShutdown(self):
        self.users -= 1
        return pynvml.NVML_SUCCESS

    def nvmlDeviceGetCount_v2(self, count):
        count._obj.value = len(self.cards)  # with those that may not be used
        return pynvml.NVML_SUCCESS

    def nvmlDeviceGetHandleByIndex_v2(self, index, out):
        return self.cards[index.value].status or self._give(self.cards[index.value], out)

    def nvmlDeviceGetUUID(self, handle, buffer, length):
        buffer.value = self._card(handle).uuid.encode()
        return pynvml.NVML_SUCCESS

    def nvmlDeviceGetName(self, handle, buffer, length):
        buffer.value = self._card(handle).model.encode()
        return pynvml.NVML_SUCCESS

    def nvmlDeviceGetMigMode(self, handle, current, pending):
        if self._card(handle).instances is None:
            return pynvml.NVML_ERROR_NOT_SUPPORTED
        current._obj.value = pending._obj.value = pynvml.NVML_DEVICE_MIG_ENABLE
        return pynvml.NVML_SUCCESS

    def nvmlDeviceGetMaxMigDeviceCount(self, handle, count):
        count._obj.value = 0 if self._card(handle).instances is None else 7
        return pynvml.NVML_SUCCESS

    def nvmlDeviceGetMigDeviceHandleByIndex(self, handle, index, out):
        instance = self._card(handle).instances.get(index.value)
        return self._give(instance, out) if instance else pynvml.NVML_ERROR_NOT_FOUND

    def nvmlDeviceGetComputeRunningProcesses_v3(self, handle, count, infos):
        pids = self._card(handle).pids[:]
        room, count._obj.value = count._obj.value, len(pids)
        if room < len(pids):
            return pynvml.NVML_ERROR_INSUFFICIENT_SIZE
        for info, pid in zip(infos or (), pids, strict=False):
            info.pid = pid
        return pynvml.NVML_SUCCESS

"""Arrays in a GPU's memory, through the DLPack protocol."""

from typing import Any

from . import _core

_CPU, _CUDA, _CUDA_MANAGED = 1, 2, 13  # DLPack's device types
_LEGACY_STREAM = 1  # which sessions run on


def capsule_of(array: Any) -> Any:
    """The array's DLPack capsule, or None unless the array is on a GPU."""
    if array.__dlpack_device__()[0] not in (_CUDA, _CUDA_MANAGED):
        return None
    try:
        return array.__dlpack__(stream=_LEGACY_STREAM, max_version=(1, 0))
    except TypeError:  # from a library that predates DLPack 1
        return array.__dlpack__(stream=_LEGACY_STREAM)


class DeviceArray:
    """A result on the GPU. Pass it back in, or to a DLPack consumer like `torch.from_dlpack`."""

    def __init__(self, tensor: _core.DeviceTensor) -> None:
        self._tensor = tensor

    @property
    def dtype(self) -> str:
        """The name of its dtype, such as "float32"."""
        return self._tensor.spec()[0]

    @property
    def shape(self) -> tuple[int, ...]:
        """Its size along each axis."""
        return self._tensor.spec()[1]

    def __dlpack_device__(self) -> tuple[int, int]:
        gpu = self._tensor.gpu()
        return (_CPU, 0) if gpu is None else (_CUDA, gpu)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,  # needs no wait, since its values are there already
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        if copy or dl_device not in (None, self.__dlpack_device__()):
            raise BufferError("a DeviceArray can be shared, but neither copied nor moved")
        return self._tensor.capsule(max_version is not None and max_version[0] >= 1)

    def __repr__(self) -> str:
        return f"DeviceArray({self.dtype}{list(self.shape)})"

"""A small array library for the simulator's memory, since PyTorch cannot run there.

NumPy makes its capsules: it describes an array of the right shape, whose address and device are
then replaced.
"""

import ctypes
import sys

import numpy as np

DRIVER = ctypes.CDLL("libcuda.so.1")
POINTER = ctypes.pythonapi.PyCapsule_GetPointer
POINTER.restype, POINTER.argtypes = ctypes.c_void_p, [ctypes.py_object, ctypes.c_char_p]


def call(name, *arguments):
    context = ctypes.c_void_p()
    assert DRIVER.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
    assert DRIVER.cuCtxSetCurrent(context) == 0
    assert getattr(DRIVER, name)(*arguments) == 0


class Array:
    device = "cuda:0"

    def __init__(self, base, address, view):
        self.base, self.address, self.view = base, address, view
        self.shape, self.dtype = view.shape, view.dtype

    def __getitem__(self, index):
        return Array(self.base, self.address, self.view[index])

    def __array_namespace__(self):
        return sys.modules[__name__]

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, *, stream, max_version):
        assert stream == 1
        capsule = self.view.__dlpack__()
        data, device = (ctypes.c_uint64 * 2).from_address(POINTER(capsule, b"dltensor")), 2
        data[:] = self.address.value + data[0] - self.base.ctypes.data, device
        return capsule

    def numpy(self):
        size = ctypes.c_size_t(self.base.nbytes)
        call("cuMemcpyDtoH_v2", ctypes.c_void_p(self.base.ctypes.data), self.address, size)
        return self.view.copy()


def asarray(values):
    base, address = np.array(values, order="C"), ctypes.c_uint64()
    call("cuMemAlloc_v2", ctypes.byref(address), ctypes.c_size_t(base.nbytes + 1))
    call(
        "cuMemcpyHtoD_v2", address, ctypes.c_void_p(base.ctypes.data), ctypes.c_size_t(base.nbytes)
    )
    return Array(base, address, base)


def zeros(shape, dtype, device):
    assert device == Array.device
    return asarray(np.zeros(shape, dtype))

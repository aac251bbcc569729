"""A script that multiplies two small matrices as llama.cpp would on AMX, with the library that it is given.

A miscompiled library kills it with SIGILL, so it is run in a process of its own.
"""

import sys
from ctypes import CDLL, CFUNCTYPE, POINTER, Structure, c_bool, c_int64, c_size_t, c_void_p

_F32, _Q8_0 = 0, 8
_SIDE = c_int64(32)  # one block of weights, and two tiles


class _Arena(Structure):
    _fields_ = (("size", c_size_t), ("memory", c_void_p), ("no_alloc", c_bool))


def multiply(ggml: CDLL) -> None:
    def call(name: str, *arguments: object) -> c_void_p:
        function = getattr(ggml, f"ggml_{name}")
        function.restype = c_void_p
        return c_void_p(function(*arguments))

    backend = call("backend_cpu_reg")
    address = call("backend_reg_get_proc_address", backend, b"ggml_backend_dev_get_extra_bufts")
    buffer_types = CFUNCTYPE(POINTER(c_void_p), c_void_p)(address.value or 0)
    preferred = buffer_types(call("backend_reg_dev_get", backend, c_size_t(0)))[0]
    if not preferred:
        return
    held, work = (call("init", _Arena(2**22, None, no_alloc)) for no_alloc in (True, False))
    weights = call("new_tensor_2d", held, _Q8_0, _SIDE, _SIDE)
    call("backend_alloc_ctx_tensors_from_buft", held, c_void_p(preferred))
    product = call("mul_mat", work, weights, call("new_tensor_2d", work, _F32, _SIDE, _SIDE))
    graph = call("new_graph", work)
    call("build_forward_expand", graph, product)
    call("graph_compute_with_ctx", work, graph, 1)


if __name__ == "__main__":
    multiply(CDLL(sys.argv[1]))

"""Runs a SavedModel through TensorFlow's C API, the loader that TF Serving uses.

A script, so that the process imports neither this project, nor Keras, nor even TensorFlow's Python:
    python c_loader.py SAVED_MODEL INPUT_TENSOR OUTPUT_TENSOR IMAGE...
It prints the float32 output as JSON.
"""

import ctypes
import importlib.util
import json
import sys
from ctypes import byref, c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path

TF_STRING, TSTRING_BYTES = 7, 24


class Output(ctypes.Structure):
    _fields_ = (("operation", c_void_p), ("index", c_int))


def run(folder, input_name, output_name, images):
    home = Path(importlib.util.find_spec("tensorflow").origin).parent
    ctypes.CDLL(str(home / "libtensorflow_framework.so.2"), ctypes.RTLD_GLOBAL)
    library = ctypes.CDLL(str(home / "libtensorflow_cc.so.2"), ctypes.RTLD_GLOBAL)

    def call(name, *arguments, gives=c_void_p):
        function = getattr(library, name)
        function.restype = gives
        result = function(*arguments)
        return c_void_p(result) if gives is c_void_p else result

    def check():
        if call("TF_GetCode", status, gives=c_int):
            sys.exit(call("TF_Message", status, gives=c_char_p).decode())

    def endpoint(name):
        operation, index = name.split(":")
        return Output(call("TF_GraphOperationByName", graph, operation.encode()), int(index))

    status, graph, options = map(call, ("TF_NewStatus", "TF_NewGraph", "TF_NewSessionOptions"))
    tags = (c_char_p * 1)(b"serve")
    session = call(
        "TF_LoadSessionFromSavedModel", options, None, folder.encode(), tags, 1, graph, None, status
    )
    check()

    count = len(images)
    batch = call(
        "TF_AllocateTensor", TF_STRING, byref(c_int64(count)), 1, c_size_t(TSTRING_BYTES * count)
    )
    for position, data in enumerate(images):
        string = c_void_p(call("TF_TensorData", batch).value + TSTRING_BYTES * position)
        call("TF_StringInit", string)
        call("TF_StringCopy", string, data, c_size_t(len(data)))
    result = c_void_p()
    feed, fetch = (
        (byref(endpoint(input_name)), byref(batch), 1),
        (byref(endpoint(output_name)), byref(result), 1),
    )
    call("TF_SessionRun", session, None, *feed, *fetch, None, 0, None, status)
    check()
    size = call("TF_TensorElementCount", result, gives=c_int64)
    return list((ctypes.c_float * size).from_address(call("TF_TensorData", result).value))


if __name__ == "__main__":
    print(json.dumps(run(*sys.argv[1:4], [Path(name).read_bytes() for name in sys.argv[4:]])))

"""Shows that the library and Python's TensorFlow, with its own protobuf, work in one process.

Usage: beside.py LIBRARY first|second, which says when the library is loaded. `make test-beside` runs both.
"""

import ctypes
import importlib
import sys
from ctypes import POINTER, Structure, byref, c_char_p, c_float, c_int, c_int64, c_size_t, c_void_p
from typing import Any

MODEL = "capi-tests/models/functions"
VALUES = [0.5, -1.0, 2.0]


class Output(Structure):
    _fields_ = [("oper", c_void_p), ("index", c_int)]


class Library:
    def __init__(self, path: str) -> None:
        self.library = ctypes.CDLL(path)
        self.status = self.call("NewStatus")

    def call(self, name: str, *arguments: Any, result: Any = c_void_p) -> Any:
        function = getattr(self.library, "TF_" + name)
        function.restype = result
        answer = function(*arguments)
        return c_void_p(answer) if result is c_void_p else answer

    def checked(self, name: str, *arguments: Any) -> Any:
        answer = self.call(name, *arguments, self.status)
        assert self.call("GetCode", self.status, result=c_int) == 0, self.call("Message", self.status, result=c_char_p)
        return answer

    def predict(self) -> list[float]:
        graph, options, tags = self.call("NewGraph"), self.call("NewSessionOptions"), (c_char_p * 1)(b"serve")
        session = self.checked("LoadSessionFromSavedModel", options, None, MODEL.encode(), tags, 1, graph, None)
        names = (b"nested_x", b"StatefulPartitionedCall_2")
        x, y = (Output(self.call("GraphOperationByName", graph, name), 0) for name in names)
        value, answer = self.call("AllocateTensor", 1, (c_int64 * 1)(3), 1, c_size_t(12)), c_void_p()
        ctypes.memmove(self.call("TensorData", value), (c_float * 3)(*VALUES), 12)
        self.checked("SessionRun", session, None, byref(x), byref(value), 1, byref(y), byref(answer), 1, None, 0, None)
        self.checked("DeleteSession", session)
        return list(self.call("TensorData", answer, result=POINTER(c_float))[:3])


def main(path: str, order: str) -> None:
    if order == "first":
        ours = Library(path)
        ours.predict()
    tf = importlib.import_module("tensorflow")
    model = tf.saved_model.load(MODEL)
    if order != "first":
        ours = Library(path)
    for _ in range(2):
        (theirs,) = model.signatures["nested"](tf.constant(VALUES)).values()
        tf.debugging.assert_near(ours.predict(), theirs, rtol=1e-5)
    # Each has kept its own functions.
    assert b"millrace" in ours.call("Version", result=c_char_p)
    assert "millrace" not in importlib.import_module("tensorflow.python.client.pywrap_tf_session").__version__


if __name__ == "__main__":
    main(*sys.argv[1:])

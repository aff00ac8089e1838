"""Views a host array that speaks DLPack as a NumPy array. NumPy itself refuses bf16."""

from __future__ import annotations

from ctypes import PYFUNCTYPE, c_char_p, c_uint8, c_void_p, py_object, pythonapi
from typing import Any

import numpy as np

_UNSIGNED, _BFLOAT = 1, 4
# Where each kind of capsule has its type's code.
_CODE_AT = {b"dltensor": 20, b"dltensor_versioned": 52}

_name_of = PYFUNCTYPE(c_char_p, py_object)(("PyCapsule_GetName", pythonapi))
_pointer_in = PYFUNCTYPE(c_void_p, py_object, c_char_p)(("PyCapsule_GetPointer", pythonapi))


def from_dlpack(array: Any, expected: np.dtype) -> np.ndarray:
    """The array in its own type, which may be bf16 if that is expected."""
    if expected.type.__name__ != "bfloat16":
        return np.from_dlpack(array)
    disguised = _Unsigned(array)
    view = np.from_dlpack(disguised)
    return view.view(expected) if disguised.changed else view


class _Unsigned:
    """An array whose capsules say u16 for bf16. A capsule belongs to its one consumer."""

    def __init__(self, array: Any) -> None:
        self._array, self.changed = array, False

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self._array.__dlpack__(**options)
        name = _name_of(capsule)
        if name in _CODE_AT:
            code_and_bits = (c_uint8 * 2).from_address(_pointer_in(capsule, name) + _CODE_AT[name])
            if list(code_and_bits) == [_BFLOAT, 16]:
                code_and_bits[0], self.changed = _UNSIGNED, True
        return capsule

"""What mypy needs to check the compiled modules: Cython ships no types for its `cython` module."""

import builtins
from collections.abc import Callable
from typing import Any, Generic, TypeAlias, TypeVar

_T = TypeVar("_T")

int: TypeAlias = builtins.int
uint: TypeAlias = builtins.int
uchar: TypeAlias = builtins.int
size_t: TypeAlias = builtins.int
Py_ssize_t: TypeAlias = builtins.int
float: TypeAlias = builtins.float
double: TypeAlias = builtins.float
bint: TypeAlias = builtins.bool | builtins.int
void: TypeAlias = None
p_char: TypeAlias = Any
p_uchar: TypeAlias = Any
p_void: TypeAlias = Any
NULL: Any

class pointer(Any, Generic[_T]): ...  # noqa: N801

def cclass(declared: _T) -> _T: ...
def cfunc(declared: _T) -> _T: ...
def ccall(declared: _T) -> _T: ...
def final(declared: _T) -> _T: ...
def inline(declared: _T) -> _T: ...
def exceptval(value: object = ..., *, check: bool = ...) -> Callable[[_T], _T]: ...
def declare(kind: Any, value: object = ..., *, visibility: str = ...) -> Any: ...
def cast(kind: Any, value: object) -> Any: ...
def address(value: object) -> Any: ...
def sizeof(kind: Any) -> builtins.int: ...

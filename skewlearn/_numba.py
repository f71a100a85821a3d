"""Compiled loops and vector instructions. No other file imports numba or llvmlite."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, register_jitable

CACHE_LINE = 64  # Bytes.


def n_threads() -> int:
    """The threads to use: all cores, unless NUMBA_NUM_THREADS or numba.set_num_threads says."""
    try:
        numba.threading_layer()
    except ValueError:  # Starting numba's pool would fix multiprocessing's start method.
        return numba.config.NUMBA_NUM_THREADS
    return numba.get_num_threads()


def compiled(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Compile a loop: cached on disk, and free of the GIL so that threads can share it.

    Ctrl-C cannot reach a running loop, so give each call at most about a second of work. Array
    expressions and assignments to slices take up to seconds to compile: leave them to the caller.
    """
    if function is None:
        return functools.partial(compiled, **options)
    options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    try:
        return numba.njit(function, cache=True, **options)
    except RuntimeError:  # No folder is writable, as in a read-only installation.
        return numba.njit(function, **options)


def subroutine(**options: Any) -> Any:
    """Mark a function that only compiled loops call. It is compiled and cached as part of them."""
    return register_jitable(error_model="numpy", no_cfunc_wrapper=True, **options)


@intrinsic
def trailing_zeros(typing: Any, word: Any) -> Any:
    """The position of a word's lowest 1, in one instruction."""
    zero_is_undefined = ir.IntType(1)(0)
    signature = types.int64(types.uint64)
    return signature, lambda _, builder, __, words: builder.cttz(words[0], zero_is_undefined)


def aligned(size: int, allocate: Callable[[int], np.ndarray]) -> np.ndarray:
    """Doubles, from `np.zeros` or `np.empty`, placed so that no vector straddles a cache line."""
    spare = allocate(size + CACHE_LINE // np.dtype(float).itemsize)
    bytes_to_next_line = -spare.ctypes.data % CACHE_LINE
    return spare[bytes_to_next_line // spare.itemsize :][:size]


def on_vectors(width: int) -> Callable[[Callable[..., Any]], Any]:
    """Turn a few lines of arithmetic into vector instructions, for compiled loops to call.

    In those lines, a row of a 2-D array is a vector of `width` floats, and so is a tuple. A float,
    or an entry of a 1-D array, is repeated `width` times. The arrays must be C-contiguous, of one
    dtype, and `width` wide.
    """

    def decorate(function: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            vector = ir.VectorType(context.get_value_type(signature.args[0].dtype), width)
            pairs = zip(signature.args, arguments, strict=True)
            function(*(_operand(context, builder, vector, *pair) for pair in pairs))
            return context.get_dummy_value()

        def choose_types(typing: Any, *kinds: Any) -> Any:
            arrays = [kind for kind in kinds if isinstance(kind, types.Array)]
            if any(kind.layout != "C" or kind.dtype != arrays[0].dtype for kind in arrays):
                return None
            wide = [types.int64 if isinstance(kind, types.Integer) else kind for kind in kinds]
            return types.void(*wide), generate

        # numba counts the arguments by the signature.
        typing = inspect.Parameter("typing", inspect.Parameter.POSITIONAL_OR_KEYWORD)
        parameters = [typing, *inspect.signature(function).parameters.values()]
        vars(choose_types)["__signature__"] = inspect.Signature(parameters)
        return intrinsic(choose_types)

    return decorate


def _operand(context: Any, builder: Any, vector: Any, kind: Any, value: Any) -> Any:
    """What stands for one argument while `on_vectors` runs a function to record its arithmetic."""
    if isinstance(kind, types.Array):
        data = context.make_array(kind)(context, builder, value).data
        return _VectorArray(builder, vector, data, kind)
    if isinstance(kind, types.Integer):
        return _Register(builder, value)
    if isinstance(kind, types.BaseTuple):
        return _gather(builder, vector, [builder.extract_value(value, i) for i in range(len(kind))])
    return _gather(builder, vector, [value] * vector.count)


def _gather(builder: Any, vector: Any, floats: list[Any]) -> "_Register":
    value = vector(None)
    for place, number in enumerate(floats):
        value = builder.insert_element(value, number, ir.IntType(32)(place))
    return _Register(builder, value)


class _Register:
    """A whole number or a vector of floats. Arithmetic on it writes an instruction."""

    def __init__(self, builder: Any, value: Any) -> None:
        self.builder, self.value = builder, value

    def _apply(self, name: str, other: Any) -> "_Register":
        kind = self.value.type
        instruction = getattr(self.builder, name if isinstance(kind, ir.IntType) else f"f{name}")
        operand = other.value if isinstance(other, _Register) else kind(other)
        return _Register(self.builder, instruction(self.value, operand))

    __add__ = functools.partialmethod(_apply, "add")
    __sub__ = functools.partialmethod(_apply, "sub")
    __mul__ = functools.partialmethod(_apply, "mul")

    def take(self, places: list[int]) -> "_Register":
        """The vector's entries in another order."""
        order = ir.VectorType(ir.IntType(32), len(places))(places)
        return _Register(self.builder, self.builder.shuffle_vector(self.value, self.value, order))


class _VectorArray:
    """An array. Indexing it writes a load or a store, with no check on the bounds."""

    def __init__(self, builder: Any, vector: Any, data: Any, kind: Any) -> None:
        self.builder, self.vector, self.data, self.kind = builder, vector, data, kind
        self.align = kind.dtype.bitwidth // 8  # NumPy aligns single floats, not whole vectors.

    def _address(self, row: _Register) -> Any:
        first = self.builder.gep(self.data, [(row * self.vector.count).value])
        return self.builder.bitcast(first, self.vector.as_pointer())

    def __getitem__(self, row: _Register) -> _Register:
        if self.kind.ndim == 1:
            number = self.builder.load(self.builder.gep(self.data, [row.value]))
            return _gather(self.builder, self.vector, [number] * self.vector.count)
        return _Register(self.builder, self.builder.load(self._address(row), align=self.align))

    def __setitem__(self, row: _Register, vector: _Register) -> None:
        self.builder.store(vector.value, self._address(row), align=self.align)

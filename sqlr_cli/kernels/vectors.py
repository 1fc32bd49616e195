"""Vectors of 64 bytes and bit counts for kernels, in portable LLVM: no CPU is named."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

VECTOR_BYTES = 64


def aligned_zeros(shape: tuple[int, ...], dtype: type) -> np.ndarray:
    """Zeros that start on a cache line, so that no vector straddles two."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    raw = np.zeros(size + VECTOR_BYTES, np.uint8)
    start = -raw.ctypes.data % VECTOR_BYTES
    return raw[start : start + size].view(dtype).reshape(shape)


class Vector(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(name=f"Vector({dtype})")


@register_model(Vector)
class VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        lanes = 8 * VECTOR_BYTES // vector.dtype.bitwidth
        super().__init__(manager, vector, ir.VectorType(element, lanes))


def _element(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    return builder.gep(context.make_array(array_type)(context, builder, array).data, [index])


def _address(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    vector = context.get_value_type(Vector(array_type.dtype))
    element = _element(context, builder, array_type, array, index)
    return builder.bitcast(element, vector.as_pointer())


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """The vector that starts at a flat index of a contiguous array."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, array, *args), align=1)

    return Vector(array.dtype)(array, types.int64), emit


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, array, *args[:2]), align=1)

    return types.void(array, types.int64, vector), emit


@intrinsic
def add_integers(_: Any, first: Any, second: Any) -> Any:
    return first(first, second), lambda context, builder, signature, args: builder.add(*args)


@intrinsic
def subtract_scaled(_: Any, total: Any, array: Any, index: Any, vector: Any) -> Any:
    """total - array.flat[index] * vector, for floats."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes = args[3].type
        factor = builder.load(_element(context, builder, array, *args[1:3]))
        first = builder.insert_element(ir.Constant(lanes, None), factor, ir.IntType(32)(0))
        everywhere = ir.Constant(ir.VectorType(ir.IntType(32), lanes.count), None)
        repeated = builder.shuffle_vector(first, first, everywhere)
        product = builder.fmul(repeated, args[3], flags=("contract",))
        return builder.fsub(args[0], product, flags=("contract",))

    return total(total, array, types.int64, vector), emit


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start to bring the cache line at a flat index near, for reading."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer, number = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, number, number, number])
        address = builder.bitcast(_element(context, builder, array, *args), pointer)
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        builder.call(function, [address, number(0), number(3), number(1)])

    return types.void(array, types.int64), emit


@intrinsic
def count_bits(_: Any, word: Any) -> Any:
    return types.int64(word), lambda context, builder, signature, args: builder.ctpop(args[0])


@intrinsic
def lowest_bit(_: Any, word: Any) -> Any:
    """The position of the lowest set bit of a word that is not zero."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.IntType(1)(1))

    return types.int64(word), emit

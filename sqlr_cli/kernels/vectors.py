"""Vectors of 64 bytes and bit counts for kernels, in portable LLVM: no CPU is named."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

VECTOR_BYTES = 64
LANES = VECTOR_BYTES // 8  # of float64


def aligned_empty(shape: tuple[int, ...], dtype: type) -> np.ndarray:
    """An array that starts on a cache line, so that no vector straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.empty(size + VECTOR_BYTES, np.uint8)
    return np.ndarray(shape, dtype, raw, -raw.ctypes.data % VECTOR_BYTES)


def aligned_zeros(shape: tuple[int, ...], dtype: type) -> np.ndarray:
    array = aligned_empty(shape, dtype)
    array.fill(0)
    return array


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
def load_as_floats(_: Any, array: Any, index: Any) -> Any:
    """As many integers as fill a vector of float64."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        integers = ir.VectorType(context.get_value_type(array.dtype), LANES)
        address = builder.bitcast(_element(context, builder, array, *args), integers.as_pointer())
        return builder.sitofp(builder.load(address, align=1), ir.VectorType(ir.DoubleType(), LANES))

    return Vector(types.float64)(array, types.int64), emit


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, array, *args[:2]), align=1)

    return types.void(array, types.int64, vector), emit


def _spread(context: Any, builder: Any, value: Any, kind: Any, vector: Vector) -> Any:
    """A vector as it is, or a scalar in every lane."""
    if isinstance(kind, Vector):
        return value
    lanes = context.get_value_type(vector)
    scalar = context.cast(builder, value, kind, vector.dtype)
    first = builder.insert_element(ir.Constant(lanes, None), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), lanes.count)(None))


def _lanewise(function: Callable[..., Any], instruction: Callable[..., Any]) -> None:
    """Let a binary function take vectors, or a vector and a scalar."""

    @intrinsic
    def apply(_: Any, first: Any, second: Any) -> Any:
        vector = first if isinstance(first, Vector) else second

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            operands = (_spread(context, builder, *x, vector) for x in zip(args, signature.args))
            return instruction(builder, *operands)

        return vector(first, second), emit

    @overload(function, jit_options={"forceinline": True})
    def choose(first: Any, second: Any) -> Any:
        def call(first: Any, second: Any) -> Any:
            return apply(first, second)

        return call if isinstance(first, Vector) or isinstance(second, Vector) else None


def _add(builder: Any, a: Any, b: Any) -> Any:
    is_integer = isinstance(a.type.element, ir.IntType)
    return builder.add(a, b) if is_integer else builder.fadd(a, b, flags=_FUSE)


_FUSE = ("contract",)
_lanewise(operator.add, _add)
_lanewise(operator.sub, lambda builder, a, b: builder.fsub(a, b, flags=_FUSE))
_lanewise(operator.mul, lambda builder, a, b: builder.fmul(a, b, flags=_FUSE))
_lanewise(operator.truediv, lambda builder, a, b: builder.fdiv(a, b))
_lanewise(max, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))


@intrinsic
def zeros_like(_: Any, array: Any) -> Any:
    """A vector of zeros, of an array's type."""
    vector = Vector(array.dtype)
    return vector(array), lambda context, builder, *_: context.get_value_type(vector)(None)


@intrinsic
def clip(_: Any, vector: Any, limit: Any) -> Any:
    """Floats, held between -limit and limit."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        high = _spread(context, builder, args[1], limit, vector)
        low = builder.fneg(high)
        value = builder.select(builder.fcmp_ordered("<", args[0], high), args[0], high)
        return builder.select(builder.fcmp_ordered(">", value, low), value, low)

    return vector(vector, limit), emit


@intrinsic
def unequal_lanes(_: Any, vector: Any, value: Any) -> Any:
    """A bit for each float that is not this one."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        other = _spread(context, builder, args[1], value, vector)
        marks = builder.fcmp_unordered("!=", args[0], other)
        return builder.zext(builder.bitcast(marks, ir.IntType(marks.type.count)), ir.IntType(64))

    return types.int64(vector, value), emit


@intrinsic
def sum_lanes(_: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value, number = args[0], ir.IntType(32)
        while (half := value.type.count // 2) > 0:
            picks = (ir.VectorType(number, half)(list(range(at, at + half))) for at in (0, half))
            value = builder.fadd(*[builder.shuffle_vector(value, value, pick) for pick in picks])
        return builder.extract_element(value, number(0))

    return vector.dtype(vector), emit


@intrinsic
def scalar(_: Any, array: Any, index: Any) -> Any:
    """The element at a flat index, with no check for a negative one."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_element(context, builder, array, *args))

    return array.dtype(array, types.int64), emit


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

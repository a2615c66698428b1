"""Python operators and control flow that emit LLVM instructions through llvmlite.

A `Value` is a scalar or a SIMD vector with a NumPy element type. An operator on values appends an
instruction to the current function. A Python number takes the type of the other operand, so nothing
widens implicitly. No instruction has fast-math flags, so all processors give the same bits.

`for ... in emit_range(...)`, `with emit_while(...)` and `with emit_if(...)` emit their body once
and branch at run time. Python's own `for` and `if` run at compile time.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
from llvmlite import ir
from numpy.typing import DTypeLike

type Operand = Value | int | float
type Index = Value | int

current_builder: ContextVar[ir.IRBuilder] = ContextVar("current_builder")
_INT32 = ir.IntType(32)


def get_llvm_type(dtype: DTypeLike, lane_count: int | None = None) -> ir.Type:
    """The LLVM type of a scalar, or of a vector of `lane_count` elements."""
    dtype = np.dtype(dtype)
    if dtype.kind == "f":
        element = ir.FloatType() if dtype.itemsize == 4 else ir.DoubleType()
    else:
        element = ir.IntType(1 if dtype.kind == "b" else 8 * dtype.itemsize)
    return element if lane_count is None else ir.VectorType(element, lane_count)


def _define_operator(unsigned: str, signed: str, real: str = "") -> Callable[..., Value]:
    def emit_operator(left: Value, right: Operand) -> Value:
        name = {"f": real, "i": signed}.get(left.dtype.kind, unsigned)
        operands = (operand.llvm for operand in _unify_operands(left, right))
        return Value(getattr(current_builder.get(), name)(*operands), left.dtype)

    return emit_operator


def _define_comparison(symbol: str) -> Callable[..., Value]:
    def emit_comparison(left: Value, right: Operand) -> Value:
        name = {"f": "fcmp_ordered", "i": "icmp_signed"}.get(left.dtype.kind, "icmp_unsigned")
        operands = (operand.llvm for operand in _unify_operands(left, right))
        return Value(getattr(current_builder.get(), name)(symbol, *operands), np.bool_)

    return emit_comparison


class Value:
    """A scalar or a vector in the function that is being emitted."""

    def __init__(self, llvm: ir.Value, dtype: DTypeLike) -> None:
        self.llvm, self.dtype = llvm, np.dtype(dtype)
        self.lane_count: int | None = getattr(llvm.type, "count", None)

    __add__ = __radd__ = _define_operator("add", "add", "fadd")
    __sub__ = _define_operator("sub", "sub", "fsub")
    __mul__ = __rmul__ = _define_operator("mul", "mul", "fmul")
    __truediv__ = _define_operator("", "", "fdiv")
    __mod__ = _define_operator("urem", "srem")
    __and__ = _define_operator("and_", "and_")
    __or__ = _define_operator("or_", "or_")
    __xor__ = _define_operator("xor", "xor")
    __lshift__ = _define_operator("shl", "shl")
    __rshift__ = _define_operator("lshr", "ashr")
    __lt__ = _define_comparison("<")
    __le__ = _define_comparison("<=")
    __gt__ = _define_comparison(">")
    __ge__ = _define_comparison(">=")
    __eq__ = _define_comparison("==")  # type: ignore[assignment]
    __ne__ = _define_comparison("!=")  # type: ignore[assignment]

    def __rsub__(self, other: float) -> Value:
        return to_value(other, self.dtype) - self

    def __neg__(self) -> Value:
        return Value(current_builder.get().fneg(self.llvm), self.dtype)

    def __invert__(self) -> Value:
        return Value(current_builder.get().not_(self.llvm), self.dtype)

    def __bool__(self) -> bool:
        raise TypeError("A Value is not known at compile time. Use emit_if or select.")

    def astype(self, dtype: DTypeLike) -> Value:
        """The same numbers with another element type."""
        source, target = self.dtype, np.dtype(dtype)
        is_wider = source.kind == "b" or target.itemsize > source.itemsize
        if source.kind == "f":
            name = ("fpext" if is_wider else "fptrunc") if target.kind == "f" else "fptosi"
        elif target.kind == "f":
            name = "sitofp" if source.kind == "i" else "uitofp"
        else:
            name = ("sext" if source.kind == "i" else "zext") if is_wider else "trunc"
        cast = getattr(current_builder.get(), name)
        return Value(cast(self.llvm, get_llvm_type(target, self.lane_count)), target)

    def view(self, dtype: DTypeLike) -> Value:
        """The same bits with another element type."""
        lane_count = self.lane_count
        if lane_count is not None:
            lane_count = lane_count * self.dtype.itemsize // np.dtype(dtype).itemsize
        llvm_type = get_llvm_type(dtype, lane_count)
        return Value(current_builder.get().bitcast(self.llvm, llvm_type), dtype)

    def get_lane(self, index: Index) -> Value:
        lane = to_value(index, np.int64).llvm
        return Value(current_builder.get().extract_element(self.llvm, lane), self.dtype)


def to_value(operand: Operand | Sequence[int], dtype: DTypeLike) -> Value:
    """A constant from a number or a list of numbers. A `Value` is returned unchanged."""
    if isinstance(operand, Value):
        return operand
    if isinstance(operand, Sequence):
        return Value(get_llvm_type(dtype, len(operand))(list(operand)), dtype)
    return Value(get_llvm_type(dtype)(operand), dtype)


def shuffle(first: Value, second: Value, lanes: Sequence[int]) -> Value:
    """The given lanes of the concatenation of two vectors."""
    mask = to_value(lanes, np.int32).llvm
    return Value(current_builder.get().shuffle_vector(first.llvm, second.llvm, mask), first.dtype)


def permute_lanes(vector: Value, lanes: Value) -> Value:
    """The given lanes of a vector, where `lanes` is known only at run time."""
    result = get_llvm_type(vector.dtype, lanes.lane_count)(None)
    for index in range(lanes.lane_count or 1):
        element = vector.get_lane(lanes.get_lane(index))
        result = current_builder.get().insert_element(result, element.llvm, _INT32(index))
    return Value(result, vector.dtype)


def pack_bits(conditions: Value) -> Value:
    """An int64 whose bit k is set if lane k of `conditions` is true."""
    builder = current_builder.get()
    bits = builder.bitcast(conditions.llvm, ir.IntType(conditions.lane_count))
    return Value(builder.zext(bits, ir.IntType(64)), np.int64)


def concatenate(vectors: Sequence[Value]) -> Value:
    """Join a power-of-two number of vectors of one length."""
    if len(vectors) == 1:
        return vectors[0]
    middle = len(vectors) // 2
    first, second = concatenate(vectors[:middle]), concatenate(vectors[middle:])
    return shuffle(first, second, range(2 * (first.lane_count or 1)))


def split_vector(vector: Value, lane_count: int) -> list[Value]:
    """The inverse of `concatenate`: consecutive parts with `lane_count` lanes each."""
    starts = range(0, vector.lane_count or 1, lane_count)
    return [shuffle(vector, vector, range(start, start + lane_count)) for start in starts]


def broadcast(value: Value, lane_count: int | None) -> Value:
    if value.lane_count == lane_count or lane_count is None:
        return value
    empty = get_llvm_type(value.dtype, 1)(None)
    vector = Value(current_builder.get().insert_element(empty, value.llvm, _INT32(0)), value.dtype)
    return shuffle(vector, vector, [0] * lane_count)


def _unify_operands(*operands: Operand, lane_count: int | None = None) -> list[Value]:
    """Give all operands one element type and one length."""
    known = [operand for operand in operands if isinstance(operand, Value)]
    dtype = known[0].dtype if known else np.dtype(np.int64)
    if any(value.dtype != dtype for value in known):
        raise TypeError(f"Operands have different types: {[str(v.dtype) for v in known]}")
    lane_count = next((value.lane_count for value in known if value.lane_count), lane_count)
    return [broadcast(to_value(operand, dtype), lane_count) for operand in operands]


def select(condition: Value, if_true: Operand, if_false: Operand) -> Value:
    """A conditional expression without a branch."""
    first, second = _unify_operands(if_true, if_false, lane_count=condition.lane_count)
    builder = current_builder.get()
    result = builder.select(condition.llvm, first.llvm, second.llvm)
    result.set_metadata("unpredictable", builder.module.add_metadata([]))
    return Value(result, first.dtype)


def minimum(first: Value, second: Operand) -> Value:
    return select(first < second, first, second)


def maximum(first: Value, second: Operand) -> Value:
    return select(first > second, first, second)


def call_intrinsic(name: str, *operands: Operand) -> Value:
    """Call `llvm.NAME`: an elementwise function such as `fma`, or a `vector.reduce.*`."""
    values, builder = _unify_operands(*operands), current_builder.get()
    dtype, lane_count = values[0].dtype, values[0].lane_count
    suffix = f"v{lane_count}" * bool(lane_count) + get_llvm_type(dtype).intrinsic_name
    result_type = get_llvm_type(dtype, None if name.startswith("vector.reduce") else lane_count)
    signature = ir.FunctionType(result_type, [value.llvm.type for value in values])
    function = builder.module.declare_intrinsic(f"llvm.{name}.{suffix}", (), signature)
    return Value(builder.call(function, [value.llvm for value in values]), dtype)


def call_library(name: str, *operands: Value) -> Value:
    """Call a function of the C library on scalar doubles."""
    builder = current_builder.get()
    if name not in builder.module.globals:
        signature = ir.FunctionType(ir.DoubleType(), [ir.DoubleType()] * len(operands))
        # LLVM would otherwise replace some calls with code that rounds differently.
        ir.Function(builder.module, signature, name).attributes.add("nobuiltin")
    result = builder.call(builder.module.globals[name], [value.llvm for value in operands])
    return Value(result, np.float64)


class Pointer:
    """The address of an array. Indices are not checked."""

    def __init__(self, llvm: ir.Value, dtype: DTypeLike, row_length: Value | None = None) -> None:
        self.llvm, self.dtype, self._row_length = llvm, np.dtype(dtype), row_length

    def __add__(self, index: Index) -> Pointer:
        offset = to_value(index, np.int64).astype(np.int64).llvm
        return Pointer(current_builder.get().gep(self.llvm, [offset], inbounds=True), self.dtype)

    def __getitem__(self, index: Index) -> Value:
        return self.load(index)

    def __setitem__(self, index: Index, operand: Operand) -> None:
        """Store a scalar, or a vector in consecutive elements."""
        value = to_value(operand, self.dtype)
        if value.dtype != self.dtype:
            raise TypeError(f"Cannot store {value.dtype} in an array of {self.dtype}")
        address = self._cast_address(index, value.llvm.type)
        current_builder.get().store(value.llvm, address, align=self.dtype.itemsize)

    def load(self, index: Index, lane_count: int | None = None) -> Value:
        """A scalar, or a vector of `lane_count` consecutive elements."""
        address = self._cast_address(index, get_llvm_type(self.dtype, lane_count))
        return Value(current_builder.get().load(address, align=self.dtype.itemsize), self.dtype)

    def load_atomic(self) -> Value:
        """The first element, which another thread may change."""
        loaded = current_builder.get().load_atomic(self.llvm, "monotonic", self.dtype.itemsize)
        return Value(loaded, self.dtype)

    def view(self, dtype: DTypeLike) -> Pointer:
        return Pointer(self._cast_address(0, get_llvm_type(dtype)), dtype)

    def get_row(self, index: Index) -> Pointer:
        """The address of `array[index]`, for an array of two or more dimensions."""
        assert self._row_length is not None
        return self + self._row_length * index

    def _cast_address(self, index: Index, llvm_type: ir.Type) -> ir.Value:
        return current_builder.get().bitcast((self + index).llvm, llvm_type.as_pointer())


def allocate_local(length: int, dtype: DTypeLike) -> Pointer:
    """A small uninitialized array on the stack, whose address occupies no register."""
    builder = current_builder.get()
    with builder.goto_entry_block():
        address = builder.alloca(get_llvm_type(dtype), length)
    address.align = 64
    return Pointer(address, dtype)


def define_constant_array(name: str, array: np.ndarray) -> Pointer:
    """The address of a copy of `array` in the compiled code. Each name is defined once."""
    module, element_type = current_builder.get().module, get_llvm_type(array.dtype)
    if name not in module.globals:
        constant = ir.GlobalVariable(module, ir.ArrayType(element_type, array.size), name)
        constant.linkage, constant.global_constant = "private", True
        constant.initializer = constant.value_type(array.ravel().tolist())
    address = current_builder.get().bitcast(module.globals[name], element_type.as_pointer())
    return Pointer(address, array.dtype)


class Variable:
    """A mutable local. An integer initial value gives it the type int64."""

    def __init__(self, initial: Index) -> None:
        value, builder = to_value(initial, np.int64), current_builder.get()
        self._dtype = value.dtype
        with builder.goto_entry_block():
            self._address = builder.alloca(value.llvm.type)
        self.value = value

    @property
    def value(self) -> Value:
        return Value(current_builder.get().load(self._address), self._dtype)

    @value.setter
    def value(self, operand: Operand) -> None:
        current_builder.get().store(to_value(operand, self._dtype).llvm, self._address)


@contextmanager
def emit_if(condition: Value, *, is_likely: bool | None = None) -> Iterator[None]:
    with current_builder.get().if_then(condition.llvm, likely=is_likely):
        yield


@contextmanager
def emit_while(emit_condition: Callable[[], Value]) -> Iterator[None]:
    builder = current_builder.get()
    header, body, exit_block = (builder.function.append_basic_block() for _ in range(3))
    builder.branch(header)
    builder.position_at_end(header)
    builder.cbranch(emit_condition().llvm, body, exit_block)
    builder.position_at_end(body)
    yield
    builder.branch(header).set_metadata("llvm.loop", _create_loop_options(builder.module))
    builder.position_at_end(exit_block)


def _create_loop_options(module: ir.Module) -> ir.MDValue:
    """Keep LLVM from unrolling or vectorizing a loop, which would only lengthen the compilation."""
    option = module.add_metadata(["llvm.loop.disable_nonforced"])
    node = ir.MDValue(module, [], name=str(len(module.metadata)))
    node.operands = (node, option)  # LLVM requires a loop's node to refer to itself first.
    return node


def emit_range(
    start: Index, stop: Index, stride: Index = 1, *, stop_flag: Variable | None = None
) -> Iterator[Value]:
    """A loop with a positive stride, which ends early once `stop_flag` is nonzero.

    It yields its counter once, at compile time, so Python's `break` must not be used.
    """
    counter, flag = Variable(start), stop_flag or Variable(0)
    with emit_while(lambda: (counter.value < stop) & (flag.value == 0)):
        yield counter.value
        counter.value += stride


def emit_return(status: int) -> None:
    """Leave the function. This must be the last statement of an `emit_if` block."""
    current_builder.get().ret(_INT32(status))

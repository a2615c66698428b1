"""Turn a traced function into vector LLVM IR, with no fast-math flag and so no reordering."""

import functools
from collections.abc import Mapping, Sequence

from llvmlite import ir

from altruism.simulation.compiler.graph import Node
from altruism.simulation.compiler.program import BlockFunction
from altruism.simulation.compiler.vector_math import (
    emit_call,
    emit_exp,
    emit_intrinsic,
    emit_log,
    fill_vector,
)

I1, I8, I32, I64 = map(ir.IntType, (1, 8, 32, 64))
DOUBLE, POINTER = ir.DoubleType(), ir.PointerType()
ELEMENT_TYPES = {"bool": I1, "int32": I32, "float32": ir.FloatType(), "float64": DOUBLE}
COMPARISON_SYMBOLS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}
INSTRUCTIONS = {
    "add": "fadd",
    "sub": "fsub",
    "mul": "fmul",
    "div": "fdiv",
    "neg": "fneg",
    "and": "and_",
    "or": "or_",
    "not": "not_",
    "select": "select",
}
LARGEST_FLOAT32_BELOW_ONE = 1 - 2.0**-24
LANE_COUNT = 16  # Games per iteration of the loop over rows.


def broadcast(builder: ir.IRBuilder, scalar: ir.Value, lane_count: int) -> ir.Value:
    vector = builder.insert_element(ir.VectorType(scalar.type, lane_count)(None), scalar, I32(0))
    return builder.shuffle_vector(vector, vector, ir.VectorType(I32, lane_count)(None))


def load_constants(
    builder: ir.IRBuilder, function: BlockFunction, pointer: ir.Value, lane_count: int
) -> list[ir.Value]:
    """Load `function.constants` from an array of doubles, each as a vector."""
    vectors = []
    for index, node in enumerate(node for node in function.nodes if node.operation == "constant"):
        scalar = builder.load(builder.gep(pointer, [I64(index)], source_etype=DOUBLE), typ=DOUBLE)
        if node.type == "float32":
            scalar = builder.fptrunc(scalar, ELEMENT_TYPES[node.type])
        vectors.append(broadcast(builder, scalar, lane_count))
    return vectors


def emit_block_function(
    builder: ir.IRBuilder,
    function: BlockFunction,
    inputs: Mapping[str, ir.Value],
    constants: Sequence[ir.Value],
    step: ir.Value,
) -> tuple[list[ir.Value], ir.Value]:
    """Apply `function` to vectors. Return its outputs, and the mask of the lanes that fail a check.

    `inputs` has a vector for each of `function.inputs`, and at least one. `step` is an i64.
    """
    lane_count = next(iter(inputs.values())).type.count
    remaining_constants = iter(constants)
    values: dict[Node | bool, ir.Value] = {True: fill_vector(ir.VectorType(I1, lane_count), 1)}
    for node in function.nodes:
        if node.operation == "input":
            values[node] = inputs[str(node.argument)]
        elif node.operation == "constant":
            values[node] = next(remaining_constants)
        elif node.operation == "step":
            values[node] = broadcast(builder, builder.sitofp(step, DOUBLE), lane_count)
        else:
            vector_type = ir.VectorType(ELEMENT_TYPES[node.type], lane_count)
            values[node] = _emit_node(builder, node, vector_type, [*map(values.get, node.operands)])
    conditions = [values[check.condition] for check in function.checks]
    invalid = functools.reduce(builder.or_, conditions, ir.VectorType(I1, lane_count)(None))
    return [values[node] for node in function.results], invalid


def _emit_node(
    builder: ir.IRBuilder, node: Node, vector_type: ir.VectorType, operands: list[ir.Value]
) -> ir.Value:
    argument, lane_count = str(node.argument), vector_type.count
    match node.operation:
        case "literal":
            value = float.fromhex(argument)
            if node.type == "float32" and LARGEST_FLOAT32_BELOW_ONE < value < 1:
                value = LARGEST_FLOAT32_BELOW_ONE  # A limit below 1 must stay below 1.
            return fill_vector(vector_type, value)
        case "has_type":
            return builder.icmp_signed(
                "==", operands[0], fill_vector(operands[0].type, node.argument)
            )
        case "compare":
            # As in Python, only != holds for a NaN.
            compare = builder.fcmp_unordered if argument == "ne" else builder.fcmp_ordered
            return compare(COMPARISON_SYMBOLS[argument], *operands)
        case "convert":
            if node.operands[0].type == node.type:
                return operands[0]
            if node.operands[0].type == "bool":
                return builder.uitofp(operands[0], vector_type)
            convert = builder.fpext if node.type == "float64" else builder.fptrunc
            return convert(operands[0], vector_type)
        case "intrinsic":
            return emit_intrinsic(builder, argument, *operands)
        case "exp":
            return emit_exp(builder, *operands)
        case "log":
            return emit_log(builder, *operands)
        case "libm":
            result = vector_type(None)
            for lane in map(I32, range(lane_count)):
                scalars = [builder.extract_element(operand, lane) for operand in operands]
                result = builder.insert_element(result, emit_call(builder, argument, scalars), lane)
            return result
    return getattr(builder, INSTRUCTIONS[node.operation])(*operands)


def build_row_module(function: BlockFunction, name: str) -> ir.Module:
    """A module with a C function that applies `function` to rows of values.

    int32 name(int64 count, void **rows, double *constants, int64 step, uint8 *active,
               double *failure)

    `rows` points to the inputs and then the outputs, which may alias them. Each is padded to a
    multiple of LANE_COUNT. If a lane below `count` fails a check, and `active` is null or nonzero
    there, the function writes its inputs and then `step` to `failure`, and returns 1.
    """
    module = ir.Module(name)
    signature = ir.FunctionType(I32, [I64, POINTER, POINTER, I64, POINTER, POINTER])
    definition = ir.Function(module, signature, name)
    count, row_table, constant_pointer, step, active, failure = definition.args
    entry, header, body, end = (definition.append_basic_block() for _ in range(4))
    builder = ir.IRBuilder(entry)
    element_types = [
        ELEMENT_TYPES[node.type] for node in (*function.input_nodes.values(), *function.results)
    ]
    rows = [
        builder.load(builder.gep(row_table, [I64(index)], source_etype=POINTER), typ=POINTER)
        for index in range(len(element_types))
    ]
    constants = load_constants(builder, function, constant_pointer, LANE_COUNT)
    builder.branch(header)

    builder.position_at_end(header)
    offset = builder.phi(I64)
    offset.add_incoming(I64(0), entry)
    builder.cbranch(builder.icmp_signed("<", offset, count), body, end)

    builder.position_at_end(body)
    addresses = [
        builder.gep(row, [offset], source_etype=element_type)
        for row, element_type in zip(rows, element_types, strict=True)
    ]
    input_count = len(function.inputs)
    inputs = {
        input_name: builder.load(address, align=4, typ=ir.VectorType(element_type, LANE_COUNT))
        for input_name, address, element_type in zip(
            function.inputs, addresses, element_types, strict=False
        )
    }
    lanes = inputs or {"": ir.VectorType(I32, LANE_COUNT)(None)}
    outputs, invalid = emit_block_function(builder, function, lanes, constants, step)
    mask = builder.bitcast(invalid, ir.IntType(LANE_COUNT))
    with builder.if_then(builder.icmp_unsigned("!=", mask, mask.type(0)), likely=False):
        sources = list(zip(rows[:input_count], element_types, strict=False))
        _emit_failure_search(builder, mask, offset, sources, count, step, active, failure)
    for address, output in zip(addresses[input_count:], outputs, strict=True):
        builder.store(output, address, align=4)
    offset.add_incoming(builder.add(offset, I64(LANE_COUNT)), builder.block)
    builder.branch(header)

    builder.position_at_end(end)
    builder.ret(I32(0))
    return module


def _emit_failure_search(
    builder: ir.IRBuilder,
    mask: ir.Value,
    offset: ir.Value,
    input_rows: list[tuple[ir.Value, ir.Type]],
    *arguments: ir.Value,
) -> None:
    """Return 1 from the function at the first active lane in `mask`, or else continue."""
    count, step, active, failure = arguments
    first_block, loop, done = builder.block, *(builder.append_basic_block() for _ in range(2))
    builder.branch(loop)
    builder.position_at_end(loop)
    remaining = builder.phi(mask.type)
    remaining.add_incoming(mask, first_block)
    index = builder.add(offset, builder.zext(builder.cttz(remaining, I1(1)), I64))
    has_active_row = builder.icmp_unsigned("!=", builder.ptrtoint(active, I64), I64(0))
    with builder.if_then(builder.icmp_signed("<", index, count)):
        test_block = builder.block
        with builder.if_then(has_active_row):
            flag = builder.load(builder.gep(active, [index], source_etype=I8), typ=I8)
            load_block = builder.block
        is_active = builder.phi(I8)
        is_active.add_incoming(I8(1), test_block)
        is_active.add_incoming(flag, load_block)
        with builder.if_then(builder.icmp_unsigned("!=", is_active, I8(0))):
            values = [
                builder.load(builder.gep(row, [index], source_etype=element_type), typ=element_type)
                for row, element_type in input_rows
            ]
            for position, value in enumerate([*values, step]):
                convert = builder.sitofp if isinstance(value.type, ir.IntType) else builder.fpext
                address = builder.gep(failure, [I64(position)], source_etype=DOUBLE)
                builder.store(convert(value, DOUBLE), address)
            builder.ret(I32(1))
    rest = builder.and_(remaining, builder.sub(remaining, mask.type(1)))
    remaining.add_incoming(rest, builder.block)
    builder.cbranch(builder.icmp_unsigned("!=", rest, mask.type(0)), loop, done)
    builder.position_at_end(done)

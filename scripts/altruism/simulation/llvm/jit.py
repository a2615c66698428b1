"""Compile an emitted function for this processor, and call it with NumPy arrays.

Compilation takes a fraction of a second, so functions are cached in memory only.
"""

import ctypes
import functools
import os
import sys
import threading
from collections.abc import Callable, Hashable, Iterator

import numpy as np
from llvmlite import binding, ir

from altruism.errors import AltruismError
from altruism.simulation.llvm.emitter import (
    Pointer,
    Value,
    current_builder,
    emit_return,
    get_llvm_type,
)

# An array or an integer, or a named tuple of arguments.
type Argument = np.ndarray | int | tuple[Argument, ...]

_CACHE_LINE_BYTES = 64
_KernelFunction = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p)
_lock = threading.Lock()
_libraries: list[object] = []  # These own the machine code.
_functions: dict[Hashable, Callable[[int], int]] = {}


@functools.cache
def get_target() -> tuple[str, str]:
    """The processor's name and features. The variable ALTRUISM_CPU names another processor."""
    if name := os.environ.get("ALTRUISM_CPU"):
        return name, ""
    return binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten()


def get_lane_count() -> int:
    """The number of games in a vector. It changes the speed, and no value."""
    name, features = get_target()
    return 16 if name == "x86-64-v4" or "+avx512f" in features.split(",") else 8


def allocate_aligned(shape: tuple[int, ...], dtype: np.typing.DTypeLike) -> np.ndarray:
    """Zeros that start on a cache line, so that no vector spans two lines."""
    byte_count = int(np.prod(shape)) * np.dtype(dtype).itemsize
    buffer = np.zeros(byte_count + _CACHE_LINE_BYTES, np.uint8)
    offset = -buffer.ctypes.data % _CACHE_LINE_BYTES
    return buffer[offset : offset + byte_count].view(dtype).reshape(shape)


def call_compiled(emit_body: Callable[..., None], key: Hashable, *arguments: Argument) -> int:
    """Run the function that `emit_body` emits once, and return its status."""
    return bind_compiled(emit_body, key, *arguments)()


def bind_compiled(
    emit_body: Callable[..., None], key: Hashable, *arguments: Argument
) -> Callable[[], int]:
    """A function that runs the code of `emit_body` without the GIL, and returns its status.

    `emit_body` receives a `Pointer` for each array and an int64 `Value` for each integer. `key`
    must identify the emitted code, including the arrays' element types.
    """
    if key not in _functions:  # A compiled function does not wait for another's compilation.
        with _lock:
            if key not in _functions:
                address = compile_module(build_module(emit_body, arguments), "kernel")
                _functions[key] = _KernelFunction(address)
    words = np.fromiter(_flatten_arguments(arguments), np.int64)
    function = functools.partial(_functions[key], words.ctypes.data)
    vars(function)["arrays"] = words, arguments  # They must live as long as their addresses.
    return function


def build_module(emit_body: Callable[..., None], arguments: tuple[Argument, ...]) -> ir.Module:
    """A module with the function `int32 kernel(int64 *flattened_arguments)`."""
    module = ir.Module()
    signature = ir.FunctionType(ir.IntType(32), [ir.IntType(64).as_pointer()])
    function = ir.Function(module, signature, "kernel")
    entry, body = function.append_basic_block(), function.append_basic_block()
    builder = ir.IRBuilder(entry)
    builder.branch(body)
    builder.position_at_end(body)
    with current_builder.set(builder):
        table = Pointer(function.args[0], np.int64)
        words = (table[index] for index in range(len(list(_flatten_arguments(arguments)))))
        emit_body(*(_bind_argument(argument, words) for argument in arguments))
        emit_return(0)
    return module


def compile_module(module: ir.Module, function_name: str) -> int:
    """The address of a function of `module`, which stays valid until the process exits."""
    if sys.platform == "win32":
        raise AltruismError(
            "The simulation cannot run on Windows itself, where llvmlite has no JITLink. Run it in "
            "the Windows Subsystem for Linux (WSL), which `wsl --install` sets up."
        )
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    # The default model for a JIT loads each constant through a 64-bit address, which is slower.
    target = binding.Target.from_default_triple()
    machine = target.create_target_machine(*get_target(), reloc="pic", codemodel="small")
    # The small code model needs code and constants side by side, which only JITLink guarantees.
    # MCJIT's memory manager that reserves them together aborts at a call of the C library.
    compiler = binding.create_lljit_compiler(use_jit_link=True)
    builder = binding.JITLibraryBuilder().add_object_img(generate_object_code(module, machine))
    library = builder.add_current_process().export_symbol(function_name).link(compiler, "kernel")
    _libraries.append((library, compiler))
    return int(library[function_name])


def generate_object_code(module: ir.Module, machine: binding.TargetMachine) -> bytes:
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    parsed = binding.parse_assembly(str(module), binding.create_context())
    parsed.verify()
    # The emitted code is already vectorized, so a higher level only takes longer.
    passes = binding.create_pass_builder(machine, binding.create_pipeline_tuning_options(1))
    passes.getModulePassManager().run(parsed, passes)
    return bytes(machine.emit_object(parsed))


def _flatten_arguments(argument: Argument) -> Iterator[int]:
    if isinstance(argument, tuple):
        for item in argument:
            yield from _flatten_arguments(item)
    elif isinstance(argument, np.ndarray):
        assert argument.flags.c_contiguous
        yield argument.ctypes.data
        yield argument.size // max(len(argument), 1)
    else:
        yield argument


def _bind_argument(argument: Argument, words: Iterator[Value]) -> object:
    """The inverse of `_flatten_arguments`, inside the emitted function."""
    if isinstance(argument, tuple):
        return type(argument)(*(_bind_argument(item, words) for item in argument))  # type: ignore[arg-type]
    if isinstance(argument, np.ndarray):
        pointer_type = get_llvm_type(argument.dtype).as_pointer()
        address = current_builder.get().inttoptr(next(words).llvm, pointer_type)
        return Pointer(address, argument.dtype, row_length=next(words))
    return next(words)

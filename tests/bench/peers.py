"""Runs a row in the peers that have Python interfaces. Each gives a function to time, and its result."""

import functools
import io
from collections.abc import Callable, Iterator

import ml_dtypes
import numpy as np
import torch
from building import aligned
from row import Row

Way = tuple[Callable[[], object], np.ndarray]


def to_torch(array: np.ndarray) -> torch.Tensor:
    """Shares its memory."""
    if array.dtype == ml_dtypes.bfloat16:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def from_torch(tensor: torch.Tensor) -> np.ndarray:
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).detach().numpy()


def reference(row: Row, arrays: dict) -> np.ndarray:
    tensors = (to_torch(array) for array in arrays.values())
    return from_torch(
        (row.reference or row.torch["formula"])(*(t.double() if t.is_floating_point() else t for t in tensors))
    )


class Bound(torch.nn.Module):
    """A function whose leading arguments are constants."""

    def __init__(self, function: Callable, weights: list):
        super().__init__()
        self.function = function.module() if isinstance(function, Network) else function
        self.weights = torch.nn.ParameterList(torch.nn.Parameter(weight, False) for weight in weights)

    def forward(self, *inputs):
        return self.function(*self.weights, *inputs)


class Network:
    """A module that is loaded when it is first needed."""

    def __init__(self, load: Callable[[], torch.nn.Module]):
        self.module = functools.cache(lambda: load().eval().requires_grad_(False))


def split(row: Row, arrays: dict) -> tuple[list, list]:
    return list(arrays.values())[: len(row.bound)], list(arrays.values())[len(row.bound) :]


def in_pytorch(function: Callable, weights: list, inputs: list) -> Way:
    function = function.module() if isinstance(function, Network) else function
    run = functools.partial(function, *map(to_torch, weights + inputs))
    return run, from_torch(run())


def compiled(function: Callable, weights: list, inputs: list) -> Way:
    torch.compiler.reset()
    module = Bound(function, list(map(to_torch, weights))).eval()
    run = functools.partial(torch.compile(module, dynamic=False, options={"freezing": True}), *map(to_torch, inputs))
    return run, from_torch(run())


def exported(function: Callable, weights: list, inputs: list) -> bytes:
    file, names = io.BytesIO(), [f"x{number}" for number in range(len(inputs))]
    module = Bound(function, list(map(to_torch, weights))).eval()
    torch.onnx.export(module, tuple(map(to_torch, inputs)), file, input_names=names, opset_version=20, dynamo=False)
    return file.getvalue()


def onnx_model(nodes: list, constants: dict, inputs: dict, outputs: dict) -> bytes:
    """`inputs` and `outputs` are arrays by name, of which only the types count."""
    from onnx import helper, numpy_helper

    ends = [
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape)
            for name, a in end.items()
        ]
        for end in (inputs, outputs)
    ]
    weights = [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()]
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
    graph = helper.make_graph(nodes, "layer", *ends, weights)
    return helper.make_model(graph, opset_imports=opsets, ir_version=8).SerializeToString()


def in_onnxruntime(model: bytes, inputs: list) -> Way:
    """With all its optimisations, as many threads as PyTorch has, and its operands and results bound in advance."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 4
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    feeds = {end.name: array for end, array in zip(session.get_inputs(), inputs, strict=True)}
    results, binding = list(map(aligned, session.run(None, feeds))), session.io_binding()
    for name, array in feeds.items():
        binding.bind_cpu_input(name, array)
    for end, y in zip(session.get_outputs(), results, strict=True):
        binding.bind_output(end.name, "cpu", 0, y.dtype, y.shape, y.ctypes.data)
    return lambda kept=(feeds, results): session.run_with_iobinding(binding), *results


def in_xla(function: Callable, weights: list, inputs: list) -> Way:
    import jax

    jax.config.update("jax_cpu_enable_async_dispatch", False)
    jax.config.update("jax_enable_x64", True)
    arguments = jax.device_put(inputs)
    program = jax.jit(functools.partial(function, *jax.device_put(weights))).lower(*arguments).compile()
    return lambda: program(*arguments).block_until_ready(), np.asarray(program(*arguments))


def in_tvm(model: bytes, inputs: list) -> Way:
    """Fused, and with the default schedules. A search for better ones would take hours."""
    import onnx
    import tvm
    from tvm.relax.frontend.onnx import from_onnx

    cpu = tvm.target.codegen.llvm_get_system_cpu()
    with tvm.target.Target({"kind": "llvm", "mcpu": cpu, "num-cores": torch.get_num_threads()}) as target:
        module = tvm.relax.get_pipeline("zero")(from_onnx(onnx.load_from_string(model)))
        main = tvm.relax.VirtualMachine(tvm.compile(module, target), tvm.cpu())["main"]
    run = functools.partial(main, *map(tvm.runtime.tensor, inputs))
    return run, run().numpy()


def ways(row: Row, arrays: dict) -> Iterator[tuple[str, str, Callable[[], Way]]]:
    """The peer, the spelling, and a function that prepares it. Only PyTorch takes strides."""
    operands = split(row, arrays)
    for spelling, function in row.torch.items():
        model = functools.cache(functools.partial(exported, function, *operands))
        yield "PyTorch", spelling, functools.partial(in_pytorch, function, *operands)
        if not row.layouts:
            yield "ORT", spelling, lambda model=model: in_onnxruntime(model(), operands[1])
        if spelling == "formula":
            yield "torch.compile", spelling, functools.partial(compiled, function, *operands)
        if spelling == "formula" and not row.layouts:
            yield "TVM", spelling, lambda model=model: in_tvm(model(), operands[1])
    for spelling, function in row.jax.items() if not row.layouts else ():
        yield "XLA", spelling, functools.partial(in_xla, function, *operands)
    for (peer, spelling), prepare in row.others.items():
        yield peer, spelling, functools.partial(prepare, *arrays.values())

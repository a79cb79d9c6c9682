"""The quantized dialect beside ONNX Runtime, bit for bit."""

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper

from harness import Case, attribute, main
from quantized import Convolution, integers, result_parameters, scales, typed

BYTES = [np.uint8, np.int8]


def run(op, dtype, *operands, **attributes):
    """One node, whose operands after the first are constants."""
    names = [f"operand{at}" for at in range(len(operands))]
    first = helper.make_tensor_value_info(names[0], helper.np_dtype_to_tensor_dtype(operands[0].dtype), None)
    result = helper.make_tensor_value_info("result", helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), None)
    constants = [numpy_helper.from_array(array, name) for array, name in zip(operands[1:], names[1:], strict=True)]
    graph = helper.make_graph([helper.make_node(op, names, ["result"], **attributes)], op, [first], [result], constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, {names[0]: operands[0]})[0]


def unsigned(array):
    """Moves signed bytes up by 128, which changes no real number if it is done to the zero point too. ONNX Runtime's
    kernels for uint8 x int8 saturate at 16 bits on CPUs without VNNI; those for uint8 x uint8 are exact."""
    return np.asarray(array.astype(np.int16) + 128, np.uint8) if array.dtype == np.int8 else array


def like(array, dtype):
    """The inverse of `unsigned`."""
    return (array.astype(np.int16) - 128).astype(np.int8) if dtype == np.int8 else array


def pick(random, options):
    return options[random.integers(len(options))]


def conversion(random):
    """An integer type, a shape, an axis, and a scale and a zero point for all of the tensor or along that axis."""
    dtype, shape, axis = pick(random, [*BYTES, np.int16, np.uint16]), random.integers(1, 70, 3), random.integers(3)
    channels = (shape[axis],) if random.integers(2) else ()
    return dtype, shape, int(axis), scales(random, 0.05, *channels), integers(random, dtype, *channels)


def quantize(random):
    dtype, shape, axis, s, z = conversion(random)
    x = (random.standard_normal(shape) * np.iinfo(dtype).max * 0.03).astype(np.float32)
    x = np.where(random.random(shape) < 0.5, np.round(x * 128) / 128, x)
    expression = f"qnn::quantize<{typed(dtype)}>(x, s, z, axis<{axis}>)"
    return Case(expression, {"x": x, "s": s, "z": z}, run("QuantizeLinear", dtype, x, s, z, axis=axis))


def dequantize(random):
    dtype, shape, axis, s, z = conversion(random)
    q = integers(random, dtype, *shape)
    expected = run("DequantizeLinear", np.float32, q, s, z, axis=axis)
    return Case(f"qnn::dequantize(q, s, z, axis<{axis}>)", {"q": q, "s": s, "z": z}, expected)


def factors(random, data, weight, outputs, terms):
    """The operands of QLinearConv or QLinearMatMul, in their order."""
    x_type, w_type = pick(random, BYTES), pick(random, BYTES)
    x, xs, xz = integers(random, x_type, *data), scales(random, 0.02), integers(random, x_type)
    w, ws = integers(random, w_type, *weight), scales(random, 0.01, *pick(random, [(), (outputs,)]))
    wz = np.asarray(integers(random, w_type) * random.integers(2), w_type)
    ys, yz = result_parameters(random, pick(random, BYTES), xs * ws, terms, x, xz, w, wz)
    return {"x": x, "xs": xs, "xz": xz, "w": w, "ws": ws, "wz": wz, "ys": ys, "yz": yz}


def product_case(random, ops, operands, call, channel, attributes, bias=None):
    """Either the sums of `call`, or those with the bias and requantized. `ops` are the peer's for the two."""
    weight_zero = "wz" if operands["wz"].any() else "0_c"
    if random.integers(3) == 0:
        operands = {name: operands[name] for name in ("x", "w", "xz", "wz")}
        expected = run(ops[0], np.int32, *map(unsigned, operands.values()), **attributes)
        return Case(call.format(f"x, w, xz, {weight_zero}"), operands, expected)
    operands |= {} if bias is None else {"b": bias}
    dtype = operands["yz"].dtype
    expected = like(run(ops[1], np.uint8, *map(unsigned, operands.values()), **attributes), dtype)
    sums = call.format(f"x, w, {'' if bias is None else 'b, '}xz, {weight_zero}")
    return Case(f"qnn::requantize<{typed(dtype)}>({sums}, xs * ws, 0, ys, yz, axis<{channel}>)", operands, expected)


def conv2d(random):
    shape, pads = Convolution.draw(random, pick(random, [1, 1, 1, 3, 19])), random.integers(0, 3, 4).tolist()
    outputs, last = shape.weight[0], random.integers(2)
    operands = factors(random, shape.data, shape.weight, outputs, shape.terms)
    call = f"qnn::conv2d({{}}, {shape.attributes(attribute('padding', pads), *['nhwc'] * last)})"
    attributes = {"strides": shape.strides, "dilations": shape.dilation, "group": shape.groups, "pads": pads}
    bias = random.integers(-20000, 20000, outputs, np.int32)
    case = product_case(random, ("ConvInteger", "QLinearConv"), operands, call, 3 if last else 1, attributes, bias)
    if last:
        case.operands["x"], case.expected = (
            np.moveaxis(array, 1, -1).copy() for array in (operands["x"], case.expected)
        )
    return case


def matmul(random):
    rows, terms, columns = (int(pick(random, [1, 3, 16, 65, 131])) for _ in range(3))
    operands = factors(random, (*pick(random, [(), (2,)]), rows, terms), (terms, columns), columns, terms)
    operands["wz"] = np.full(operands["ws"].shape, operands["wz"])
    return product_case(random, ("MatMulInteger", "QLinearMatMul"), operands, "qnn::matmul({})", -1, {})


if __name__ == "__main__":
    main("onnxruntime", [quantize, dequantize, conv2d, matmul])

"""Convolution with `qnn::tflite` beside TensorFlow Lite's reference kernels, bit for bit."""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from harness import Case, main
from quantized import Convolution, integers, result_parameters, scales, typed


def record(kind, **fields):
    made = kind()
    vars(made).update(fields)
    return made


def run(x, w, b, parameters, shape, same):
    """CONV_2D on NHWC data and OHWI weights. `parameters` has the scale and zero point of those three and the result."""
    tensors = [
        record(
            schema.TensorT,
            shape=list(array.shape),
            type=getattr(schema.TensorType, array.dtype.name.upper()),
            buffer=buffer,
            quantization=record(
                schema.QuantizationParametersT, scale=scale.ravel().tolist(), zeroPoint=[int(zero)] * scale.size
            ),
        )
        for array, buffer, (scale, zero) in zip([x, w, b, x], [0, 1, 2, 0], parameters, strict=True)
    ]
    options = record(schema.Conv2DOptionsT, padding=schema.Padding.SAME if same else schema.Padding.VALID)
    options.strideH, options.strideW = shape.strides
    options.dilationHFactor, options.dilationWFactor = shape.dilation
    node = record(schema.OperatorT, inputs=[0, 1, 2], outputs=[3], builtinOptions=options)
    node.builtinOptionsType = schema.BuiltinOptions.Conv2DOptions
    code = schema.BuiltinOperator.CONV_2D
    model = record(
        schema.ModelT,
        version=3,
        operatorCodes=[record(schema.OperatorCodeT, builtinCode=code, deprecatedBuiltinCode=code, version=3)],
        subgraphs=[record(schema.SubGraphT, tensors=tensors, inputs=[0], outputs=[3], operators=[node])],
        buffers=[schema.BufferT(), *(record(schema.BufferT, data=array.ravel().view(np.uint8)) for array in (w, b))],
    )
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    peer = Interpreter(model_content=bytes(builder.Output()), experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    peer.allocate_tensors()
    peer.set_tensor(0, x)
    peer.invoke()
    return peer.get_tensor(3)


def conv2d(random, dtype):
    """int8 has a scale for each channel, and multiplies the scales in double. uint8 has one, and a weight zero point."""
    per_channel = dtype == np.int8
    shape, same = Convolution.draw(random, int(random.choice([1, 1, 2]))), random.integers(2)
    x = np.moveaxis(integers(random, dtype, *shape.data), 1, -1).copy()
    w, b = integers(random, dtype, *shape.weight), random.integers(-20000, 20000, shape.weight[0], np.int32)
    xs, ws = scales(random, 0.02), scales(random, 0.01, *shape.weight[:per_channel])
    xz, wz = integers(random, dtype), 0 if per_channel else integers(random, dtype)
    ys, yz = result_parameters(random, dtype, xs * ws, shape.terms, x, xz, w, wz)
    parameters = [(xs, xz), (ws, wz), (np.asarray(xs * ws), 0), (ys, yz)]
    expected = run(x, np.moveaxis(w, 1, -1).copy(), b, parameters, shape, same)
    sums = f"qnn::conv2d(x, w, b, {xz}, {wz}, {shape.attributes('nhwc', *['same_padding'] * same)})"
    scale = "cast<double>(xs) * cast<double>(ws)" if per_channel else "xs * ws"
    expression = f"qnn::requantize<{typed(dtype)}>({sums}, {scale}, 0, ys, {yz}, qnn::tflite)"
    return Case(expression, {"x": x, "w": w, "b": b, "xs": xs, "ws": ws, "ys": ys}, expected)


def conv2d_int8(random):
    return conv2d(random, np.int8)


def conv2d_uint8(random):
    return conv2d(random, np.uint8)


if __name__ == "__main__":
    main("tflite", [conv2d_int8, conv2d_uint8])

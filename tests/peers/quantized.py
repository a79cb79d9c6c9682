"""Random quantized operands and convolutions, which the peers of the quantized dialect share."""

from dataclasses import dataclass

import numpy as np

from harness import attribute


def integers(random, dtype, *shape):
    """Uniform over the type, except that a quarter are its two ends."""
    limits = np.iinfo(dtype)
    values = random.integers(limits.min, limits.max, shape, endpoint=True)
    return np.where(random.random(shape) < 0.25, random.choice([limits.min, limits.max], shape), values).astype(dtype)


def scales(random, size, *shape):
    """Near `size`. Half the time they are powers of two, which make ties common."""
    exponents = np.log2(size) + random.uniform(-1, 1, shape)
    return np.asarray(np.exp2(np.round(exponents) if random.integers(2) else exponents), np.float32)


def typed(dtype):
    return f"std::{np.dtype(dtype).name}_t"


def result_parameters(random, dtype, in_scales, terms, x, x_zero, w, w_zero):
    """A scale and a zero point at which most sums of this many products, with a bias, do not saturate."""
    left, right = x - np.float64(x_zero), w - np.float64(w_zero)
    size = terms * abs(left.mean() * right.mean()) + np.sqrt(terms * np.mean(left**2) * np.mean(right**2)) + 10000
    zero = np.iinfo(dtype).min + random.integers(100, 156)
    return scales(random, float(np.mean(in_scales)) * size / 50), np.asarray(zero, dtype)


@dataclass
class Convolution:
    """The extents and attributes of a random convolution."""

    data: tuple[int, ...]  # NCHW
    weight: tuple[int, ...]  # OIHW
    strides: list[int]
    dilation: list[int]
    groups: int

    @classmethod
    def draw(cls, random, groups):
        inputs, outputs = (1, 1) if groups >= 16 else (int(count) for count in random.choice([1, 3, 8, 17, 67], 2))
        taps, strides, dilation = (random.integers(1, most + 1, 2) for most in (4, 2, 2))
        extents = (taps - 1) * dilation + 1 + random.integers(0, 20, 2)
        data = (int(random.integers(1, 3)), inputs * groups, *extents.tolist())
        return cls(data, (outputs * groups, inputs, *taps.tolist()), strides.tolist(), dilation.tolist(), groups)

    @property
    def terms(self):
        return int(np.prod(self.weight[1:]))

    def attributes(self, *more):
        own = [attribute("strides", self.strides), attribute("dilation", self.dilation), f"groups<{self.groups}>"]
        return ", ".join([*own, *more])

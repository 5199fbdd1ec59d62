"""Elementwise ops against PyTorch and NumPy."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from arrays import DTYPES, FLOATS, INTEGERS, ArrayTest

# Each op's peer, and the range on which it is compared.
FUNCTIONS = {
    "negate": (torch.neg, -3, 3),
    "abs": (torch.abs, -3, 3),
    "square": (torch.square, -3, 3),
    "sqrt": (torch.sqrt, 0.1, 9),
    "rsqrt": (torch.rsqrt, 0.1, 9),
    "exp": (torch.exp, -5, 3),
    "expm1": (torch.expm1, -3, 3),
    "log": (torch.log, 0.1, 9),
    "log1p": (torch.log1p, -0.8, 9),
    "log2": (torch.log2, 0.1, 9),
    "sin": (torch.sin, -9, 9),
    "cos": (torch.cos, -9, 9),
    "tan": (torch.tan, -1.3, 1.3),
    "asin": (torch.asin, -0.8, 0.8),
    "acos": (torch.acos, -0.8, 0.8),
    "atan": (torch.atan, -9, 9),
    "sinh": (torch.sinh, -3, 3),
    "cosh": (torch.cosh, -3, 3),
    "tanh": (torch.tanh, -9, 9),
    "asinh": (torch.asinh, -9, 9),
    "acosh": (torch.acosh, 1.3, 9),
    "atanh": (torch.atanh, -0.8, 0.8),
    "erf": (torch.erf, -4, 4),
    "sigmoid": (torch.sigmoid, -20, 20),
    "relu": (torch.relu, -3, 3),
    "gelu": (lambda x: F.gelu(x, approximate="tanh"), -9, 9),
    "geluerf": (F.gelu, -9, 9),
    "swish": (F.silu, -9, 9),
    "sign": (lambda x: torch.where(x.isnan(), x, x.sign()), -3, 3),
    "floor": (torch.floor, -3, 3),
    "ceil": (torch.ceil, -3, 3),
    "round": (torch.round, -3, 3),
}
ARITHMETIC = {
    "add": torch.add,
    "sub": torch.sub,
    "mul": torch.mul,
    "div": torch.div,
    "fmod": torch.fmod,
    "pow": torch.pow,
    "atan2": torch.atan2,
    "maximum": torch.maximum,
    "minimum": torch.minimum,
}
COMPARISONS = ["equal", "not_equal", "less", "less_equal", "greater", "greater_equal"]
SHAPE_PAIRS = [((3, 5), (3, 5)), ((2, 1, 4), (3, 1)), ((), (7,)), ((0, 3), (1, 3))]
SPECIAL = np.array([0.0, -0.0, 1, -1, 0.5, -2.5, 3, 100, -100, np.inf, -np.inf, np.nan])


def on_arrays(peer, *arrays):
    """The peer's result in float64, rounded to the dtype of its operands."""
    result = peer(*(torch.tensor(x.astype(np.float64)) for x in arrays))
    return result.numpy().astype(arrays[0].dtype)


def edge_integers(dtype):
    info = np.iinfo(dtype)
    values = {info.min, info.min + 1, max(info.min, -7), max(info.min, -1), 0, 1, 3, info.max}
    return np.array(sorted(values), dtype)


def wrapped(rule, x, y):
    """Applies a rule to Python's unbounded integers, and wraps the result."""
    exact = np.frompyfunc(rule, 2, 1)(x.astype(object), y.astype(object))
    return (exact % 2**64).astype(np.uint64).astype(x.dtype)


def truncating_quotient(x, y):
    return abs(x) // abs(y) * (1 if (x < 0) == (y < 0) else -1)


class Floats(ArrayTest):
    def test_functions_and_their_gradients(self):
        for name, (peer, low, high) in FUNCTIONS.items():
            self.check_torch(name, [self.uniform(low, high, 3, 67)], peer)

    def test_functions_on_narrow_floats(self):
        for name, (peer, low, high) in FUNCTIONS.items():
            for dtype in ("float8_143", "float8_152", "float16", "bfloat16"):
                x = self.uniform(low, high, 41, dtype=dtype)
                self.check(name, [x], on_arrays(peer, x))

    def test_functions_on_special_values(self):
        for name, (peer, _, _) in FUNCTIONS.items():
            for dtype in (np.float32, np.float64):
                # Peers disagree with each other on an infinity times its vanishing gate.
                is_gated = name in ("gelu", "geluerf", "swish")
                x = SPECIAL[~np.isinf(SPECIAL) | (not is_gated)].astype(dtype)
                self.check(name, [x], on_arrays(peer, x))

    def test_small_arguments_keep_their_digits(self):
        x = np.array([1e-30, -1e-10, 1e-6, -1e-3], np.float32)
        for name in ("expm1", "log1p", "tanh", "erf", "sin", "sinh", "asinh", "atanh"):
            expected = on_arrays(FUNCTIONS[name][0], x)
            np.testing.assert_allclose(self.apply(name, [x]), expected, 1e-6, err_msg=name)

    def test_arithmetic_broadcasts_and_sums_its_gradients(self):
        for name, peer in ARITHMETIC.items():
            for first, second in SHAPE_PAIRS:
                operands = [self.uniform(0.5, 3, *first), self.uniform(0.5, 3, *second)]
                self.check_torch(name, operands, peer)

    def test_arithmetic_on_special_values(self):
        for name, peer in ARITHMETIC.items():
            for dtype in FLOATS:
                x = SPECIAL.astype(DTYPES[dtype])
                self.check(name, [x[:, None], x], on_arrays(peer, x[:, None], x))

    def test_pow_has_finite_gradients_at_zero(self):
        self.check_torch("pow", [np.array([0.0, 0, 0, 2]), np.array([0.0, 1, 2, 0])], torch.pow)
        self.check_torch("pow", [np.array([0.0, -2, 3]), 2], torch.pow)

    def test_ties_share_their_gradient(self):
        x, y = self.integers(0, 1, 20, dtype="float64"), self.integers(0, 1, 20, dtype="float64")
        self.check_torch("maximum", [x, y], torch.maximum)
        self.check_torch("minimum", [x, y], torch.minimum)
        self.check_torch("maximum", [x, y, x[::-1]], lambda *ts: torch.stack(ts).amax(0))

    def test_kinks(self):
        x = np.array([-2.0, -1, 0, 0.5, 1, 2])
        self.check_torch("relu", [x], torch.relu)
        self.check_torch("abs", [x], torch.abs)
        self.check_torch("clip", [x], lambda t: t.clamp(-1, 1), min=-1, max=1)
        self.check_torch("clamp", [x], lambda t: t.clamp(min=0), min=0)

    def test_where(self):
        for condition in (self.normal(3, 4) > 0, self.integers(0, 2, 4)):
            operands = [condition, self.normal(2, 3, 1), self.normal(4)]
            self.check_torch("where", operands, lambda c, x, y: torch.where(c != 0, x, y))

    def test_scaled_add_and_increment_mod(self):
        x, y = self.normal(2, 3), self.normal(3)
        self.check_torch("scaled_add", [x, y], lambda x, y: 0.5 * x - 2 * y, a=0.5, b=-2)
        self.check("scaled_add", [x, y], 3 * x + y, a=np.float32(3))
        self.check("increment_mod", [x], np.fmod(x + 0.25, 0.5), increment=0.25, modulus=0.5)
        counts = np.arange(-4, 5, dtype=np.int32)
        self.check("increment_mod", [counts], np.fmod(counts + 1, 3), increment=1, modulus=3)


class Predicates(ArrayTest):
    def test_comparisons(self):
        samples = [SPECIAL.astype(DTYPES[dtype]) for dtype in FLOATS]
        samples += [edge_integers(dtype) for dtype in INTEGERS] + [np.array([False, True])]
        for name in COMPARISONS:
            for x in samples:
                self.check(name, [x[:, None], x], getattr(np, name)(x[:, None], x))

    def test_classes_of_number(self):
        samples = [SPECIAL.astype(DTYPES[dtype]) for dtype in FLOATS] + [edge_integers("int64")]
        for name in ("isnan", "isinf", "isfinite", "logical_not"):
            for x in samples + [np.array([1e300])]:
                self.check(name, [x], getattr(np, name)(x.astype(np.float64)))

    def test_logic_takes_any_dtypes(self):
        x, y = SPECIAL[:, None], np.array([0, 256], np.int32)
        for name in ("logical_and", "logical_or", "logical_xor"):
            self.check(name, [x, y], getattr(np, name)(x, y))


class Integers(ArrayTest):
    def test_arithmetic_wraps(self):
        for dtype in INTEGERS:
            x = edge_integers(dtype)
            for name in ("maximum", "minimum", "bitwise_and", "bitwise_or", "bitwise_xor"):
                self.check(name, [x[:, None], x], getattr(np, name)(x[:, None], x))
            for name in ("add", "sub", "mul"):
                self.check(
                    name, [x[:, None], x], wrapped(getattr(int, f"__{name}__"), x[:, None], x)
                )
            for name, peer in {"negate": np.negative, "abs": np.abs, "sign": np.sign}.items():
                self.check(name, [x], peer(x))
            self.check("bitwise_not", [x], ~x)
            self.check("floor", [x], x)
            self.check("relu", [x], np.maximum(x, 0))
            self.check("clip", [x], np.clip(x, 1, 2), min=0.5, max=2.5)

    def test_division_truncates(self):
        for dtype in INTEGERS:
            x = edge_integers(dtype)[:, None]
            y = x[x != 0]
            self.check("div", [x, y], wrapped(truncating_quotient, x, y))
            self.check(
                "fmod", [x, y], wrapped(lambda a, b: a - b * truncating_quotient(a, b), x, y)
            )

    def test_powers(self):
        for dtype in INTEGERS:
            x, e = edge_integers(dtype)[:, None], np.array([0, 1, 2, 7, 100], dtype)
            self.check("pow", [x, e], wrapped(pow, x, e))
        x, e = np.array([[-2], [-1], [1], [2]], np.int32), np.array([-2, -1], np.int32)
        self.check("pow", [x, e], wrapped(lambda a, b: math.trunc(a**b), x, e))

    def test_shifts(self):
        for dtype in INTEGERS:
            x, n = edge_integers(dtype)[:, None], np.array([0, 1, 7, 8, 31, 32, 63, 64, 99], dtype)
            self.check("shift_left", [x, n], wrapped(int.__lshift__, x, n))
            self.check("shift_right", [x, n], wrapped(int.__rshift__, x, n))


class Complex(ArrayTest):
    def test_arithmetic(self):
        peers = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide}
        for dtype in ("complex64", "complex128"):
            x = (self.normal(3, 5) + 1j * self.normal(3, 5)).astype(dtype)
            for name, peer in peers.items():
                self.check(name, [x, x[0]], peer(x, x[0]))
            self.check("negate", [x], -x)
            self.check("mul", [x, 2], x * 2)

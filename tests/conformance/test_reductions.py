"""Reductions, sorting and matrix products against PyTorch and NumPy."""

import itertools

import numpy as np
import torch
from arrays import DTYPES, INTEGERS, ArrayTest


def prod(x, axes, keepdim):
    for axis in sorted((axis % x.ndim for axis in axes), reverse=True):
        x = x.prod(axis, keepdim)
    return x


REDUCTIONS = {
    "sum": torch.sum,
    "mean": torch.mean,
    "prod": prod,
    "max": torch.amax,
    "min": torch.amin,
    "l1": lambda x, *rest: x.abs().sum(*rest),
    "l2": lambda x, *rest: torch.linalg.vector_norm(x, 2, *rest),
    "sumsquare": lambda x, *rest: x.square().sum(*rest),
    "logsum": lambda x, *rest: x.sum(*rest).log(),
    "logsumexp": torch.logsumexp,
}


class Reductions(ArrayTest):
    def check_reduction(self, name, x, axes, keepdims=False):
        def peer(t):
            return REDUCTIONS[name](t, axes, keepdims)

        self.check_torch(name, [x], peer, axis=axes, keepdims=keepdims)

    def test_over_any_axes(self):
        for name in REDUCTIONS:
            for axes, keepdims in [([-1], False), ([0], True), ([1], False), ([2, -3], True)]:
                self.check_reduction(name, self.uniform(0.5, 1.5, 3, 5, 7), axes, keepdims)

    def test_over_all_axes_by_default(self):
        x = self.normal(4, 3)
        self.check_torch("sum", [x], torch.sum)
        self.check_torch("mean", [self.normal()], torch.mean)
        self.check_torch("max", [x], lambda t: t.amax(-1), axis=-1)
        self.check("sum", [x], x, axis=[])

    def test_long_and_short_rows(self):
        for shape, axis in itertools.product([(3, 5003), (5003, 3), (130, 67)], [0, 1]):
            x = self.uniform(0, 1, *shape)
            self.check_reduction("mean", x, [axis])
            self.check_reduction("max", x, [axis])

    def test_long_sums_keep_their_digits(self):
        for dtype, length in [("float32", 3_000_001), ("float16", 20_001), ("bfloat16", 20_001)]:
            x = self.uniform(0, 1, length, dtype=dtype)
            self.check("sum", [x], x.astype(np.float64).sum().astype(x.dtype))
        self.check("mean", [np.full(9000, 100, np.float16)], np.float16(100))

    def test_empty(self):
        x = np.zeros((2, 0), np.float32)
        identities = {"sum": 0, "prod": 1, "mean": np.nan, "max": -np.inf, "logsumexp": -np.inf}
        for name, value in identities.items():
            self.check(name, [x], np.full(2, value, np.float32), axis=1)
            self.check(name, [x], np.zeros(0, np.float32), axis=0)
        self.check_reduction("prod", x.astype(np.float64), [1])

    def test_ties_share_their_gradient(self):
        for name, axes in itertools.product(["max", "min"], [[0], [1], [0, 1]]):
            self.check_reduction(name, self.integers(0, 2, 6, 9, dtype="float64"), axes)

    def test_gradients_at_zero(self):
        x = np.array([[1.0, 2, 3, 4, 5], [1, 0, 3, 4, 5], [0, 2, 3, 4, 0], [0, 0, 0, 0, 0]])
        for name in ("prod", "l2", "l1"):
            self.check_reduction(name, x, [1])
        self.check_reduction("prod", np.array([1e-30, 1e-30, 1]), [0])

    def test_large_and_special_values(self):
        self.check_reduction("logsumexp", np.array([[1e4, 1e4], [-1e4, 1e3]]), [1])
        x = np.array([[-np.inf, -np.inf], [np.inf, 1], [np.nan, 1], [1, np.nan]], np.float32)
        for name in ("logsumexp", "max", "min", "sum"):
            self.check(name, [x], REDUCTIONS[name](torch.tensor(x), [1], False).numpy(), axis=1)

    def test_integers(self):
        for dtype, axis in itertools.product(INTEGERS, [0, -1]):
            x = self.integers(-100, 100, 5, 9, dtype=dtype)
            for name in ("sum", "prod", "max", "min"):
                self.check(name, [x], getattr(x, name)(axis).astype(dtype), axis=axis)
            self.check("cumsum", [x], x.cumsum(axis, dtype), dim=axis)
        x = self.integers(-128, 127, 5, 9, dtype="int8")
        self.check("mean", [x], np.trunc(x.mean(1)).astype(np.int8), axis=1)
        self.check("max", [x > 100], (x > 100).any(1), axis=1)

    def test_cumsum(self):
        for dim in (0, 1, -1):
            self.check_torch(
                "cumsum", [self.normal(3, 4, 5)], lambda t, d=dim: t.cumsum(d), dim=dim
            )
        self.check("cumsum", [np.ones(4096, np.float16)], np.arange(1, 4097).astype(np.float16))


class Order(ArrayTest):
    def test_the_first_extreme_wins(self):
        tied = self.integers(0, 3, 5, 40, dtype="float32")
        tied[1, [7, 9]] = np.nan
        tied[2] = -np.inf
        for x in (tied, tied.astype(np.float16), self.integers(-3, 3, 5, 9, dtype="int64")):
            for name, dim in itertools.product(["argmax", "argmin"], [0, -1]):
                expected = getattr(x, name)(dim, keepdims=dim == 0).astype(np.int32)
                self.check(name, [x], expected, dim=dim, keepdim=dim == 0)

    def test_topk(self):
        for k, axis, largest in itertools.product([0, 1, 4], [0, -1], [True, False]):

            def peer(t, arguments=(k, axis, largest)):
                return t.topk(*arguments)

            self.check_torch("topk", [self.normal(4, 3, 9)], peer, k=k, axis=axis, largest=largest)

    def test_topk_keeps_ties_in_order(self):
        for dtype in ("int8", "uint64", "bfloat16"):
            x = self.integers(0, 3, 3, 50, dtype=dtype)
            order = np.argsort(-x.astype(np.float64), -1, kind="stable")[:, :20].astype(np.int32)
            self.check("topk", [x], (np.take_along_axis(x, order, -1), order), k=20)

    def test_median(self):
        x = self.normal(4, 5, 6)
        self.check_torch("median", [x], torch.median)
        self.check_torch("median", [x], lambda t: t.median(1, True)[0], axis=1, keepdims=True)
        self.check("median", [x], np.quantile(x, 0.5, (0, 2), method="lower"), axis=[0, -1])
        self.check("median", [np.array([1, np.nan, 2, 3])], np.float64("nan"))

    def test_histogram(self):
        x = np.append(self.integers(-9, 9, 200) / 2, [np.inf, -np.inf, np.nan]).astype(np.float32)
        for levels in ([], [0], [-1, 0.5, 2], [-3, -1, 0, 1], list(range(-5, 6))):
            for absolute in (False, True):
                bins = np.digitize(abs(x) if absolute else x, levels)
                counts = np.bincount(bins, minlength=len(levels) + 1).astype(np.uint32)
                self.check("histogram", [x], counts, levels=levels, absolute_of_input=absolute)


class Products(ArrayTest):
    def test_ranks_and_batches(self):
        for first, second in [
            ((5,), (5,)),
            ((5,), (5, 3)),
            ((4, 5), (5,)),
            ((33, 17), (17, 65)),
            ((2, 3, 4, 5), (5, 6)),
            ((4, 5), (3, 5, 2)),
            ((5,), (2, 5, 3)),
            ((2, 1, 4, 5), (3, 5, 2)),
            ((3, 4, 5), (1, 1, 5, 2)),
            ((0, 3), (3, 2)),
            ((2, 0), (0, 3)),
            ((2, 3, 1), (0, 1, 1, 4)),
        ]:
            self.check_torch("matmul", [self.normal(*first), self.normal(*second)], torch.matmul)

    def test_narrow_floats_sum_in_float32(self):
        for dtype in ("float16", "bfloat16"):
            x, y = (
                self.uniform(0, 1, 3, 5000, dtype=dtype),
                self.uniform(0, 1, 5000, 4, dtype=dtype),
            )
            exact = x.astype(np.float64) @ y.astype(np.float64)
            self.check("matmul", [x, y], exact.astype(DTYPES[dtype]))
            self.check("matmul", [x, y], exact.astype(np.float32), output_type="float32")

    def test_integers_wrap(self):
        for dtype in INTEGERS:
            x, y = (
                self.integers(-99, 99, 3, 7, dtype=dtype),
                self.integers(-99, 99, 7, 2, dtype=dtype),
            )
            self.check("matmul", [x, y], x @ y)
        x = self.integers(-128, 127, 9, 9, dtype="int8")
        self.check("matmul", [x, x], x.astype(np.int32) @ x, output_type="int32")

    def test_scaled_float8(self):
        x, y = self.normal(2, 4, 9, dtype="float8_143"), self.normal(9, 3, dtype="float8_152")
        exact = x.astype(np.float64) @ y.astype(np.float64)
        for scale in (-3, 0, 5):
            expected = (exact * 2.0**scale).astype(np.float16)
            self.check("matmul_pow2scaled", [x, y, np.int32(scale)], expected)

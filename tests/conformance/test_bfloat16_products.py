"""Large bfloat16 products, which have kernels of their own on CPUs with dot products for them.

The factors are small whole numbers, so every order of summing gives the same answer.
"""

import itertools

import numpy as np
from arrays import DTYPES, ArrayTest, declare, harness

op = harness.op

# Batches, rows, depth and columns.
SIZES = [(1, 64, 64, 64), (1, 301, 77, 530), (3, 40, 130, 75), (1, 19, 1001, 257), (1, 700, 33, 17)]


class Products(ArrayTest):
    FLAGS = ("--threads", 3)

    def factor(self, name, shape, is_transposed):
        """Its value, the input that holds it, and the op from one to the other."""
        x = self.integers(-2, 2, *shape, dtype="bfloat16")
        order = [0, 2, 1] if is_transposed else [0, 1, 2]
        view = op("transpose", [name], f"{name}_view", permutation=order)
        return x.astype(np.float32), np.ascontiguousarray(x.transpose(order)), view

    def test_layouts_and_epilogues(self):
        for size, flip_a, flip_b in itertools.product(SIZES, [False, True], [False, True]):
            batches, rows, depth, columns = size
            a, stored_a, view_a = self.factor("a", (batches, rows, depth), flip_a)
            b, stored_b, view_b = self.factor("b", (batches, depth, columns), flip_b)
            product = (a @ b).astype(DTYPES["bfloat16"]).astype(np.float32)
            epilogues = [
                (op("relu", ["wide"], "y"), np.maximum(product, 0)),
                (op("sum", ["wide"], "y", axis=1), product.sum(1)),
                (op("max", ["wide"], "y", axis=2), product.max(2)),
            ]
            inputs = {"a": stored_a, "b": stored_b}
            for epilogue, expected in epilogues:
                ops = [view_a, view_b, op("matmul", ["a_view", "b_view"], "product")]
                ops += [op("cast", ["product"], "wide", data_type="float32"), epilogue]
                declared = [declare(name, x) for name, x in inputs.items()]
                with self.subTest(size=size, flips=(flip_a, flip_b), epilogue=epilogue["op"]):
                    outputs = self.evaluate(
                        {"inputs": declared, "ops": ops, "outputs": ["y"]}, inputs
                    )
                    np.testing.assert_array_equal(outputs["y"], expected)

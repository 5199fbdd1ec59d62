"""Ops that move elements, against PyTorch and NumPy."""

import itertools

import numpy as np
import torch
import torch.nn.functional as F
from arrays import INTEGERS, ArrayTest


class Shapes(ArrayTest):
    def test_views(self):
        x = self.normal(2, 1, 3, 4)
        for name, peer, attrs in [
            ("reshape", lambda t: t.reshape(4, -1), {"shape": [4, -1]}),
            ("flatten", torch.flatten, {}),
            ("squeeze", torch.squeeze, {}),
            ("squeeze", lambda t: t.squeeze(1), {"axes": [-3]}),
            ("unsqueeze", lambda t: t[None, ..., None], {"axes": [-1, 0]}),
            ("transpose", lambda t: t.permute(3, 2, 1, 0), {}),
            ("transpose", lambda t: t.permute(2, 3, 0, 1), {"permutation": [2, -1, 0, 1]}),
            ("expand", lambda t: t.expand(2, 2, 5, 3, 4), {"shape": [2, 1, 5, 1, 4]}),
            ("subsample", lambda t: t[::1, ::3, ::2], {"strides": [1, 3, 2]}),
            ("identity", lambda t: t + 0, {}),
        ]:
            self.check_torch(name, [x], peer, **attrs)

    def test_empty_and_scalar(self):
        x = np.zeros((0, 3), np.float32)
        self.check("reshape", [x], x.reshape(3, 0), shape=[3, -1])
        self.check("transpose", [x], x.T)
        self.check("reshape", [np.ones((1, 1))], np.float64(1), shape=[])
        self.check("init", [], np.zeros((2, 3), np.int8), shape=[2, 3], dtype="int8")

    def test_slice_follows_python(self):
        x = np.arange(6, dtype=np.int32)
        bounds = [None, -(2**63), -7, -2, 0, 3, 2**63 - 1]
        for start, stop, step in itertools.product(bounds, bounds, [None, 4, -1, -2, -(2**63)]):
            given = {"start": start, "stop": stop, "step": step}
            attrs = {key: value for key, value in given.items() if value is not None}
            self.assert_matches(
                self.apply("slice", [x], **attrs), x[start:stop:step], 0, str(attrs)
            )

    def test_slice_on_several_axes(self):
        def peer(t):
            return t[1:3, :, [4, 2]]

        attrs = {"start": [-1, 1], "stop": [0, 3], "step": [-2, 1], "axis": [-1, 0]}
        self.check_torch("slice", [self.normal(4, 2, 5)], peer, **attrs)

    def test_concat_and_split(self):
        parts = [self.normal(2, 3), self.normal(2, 0), self.normal(2, 1)]
        self.check_torch("concat", parts, lambda *ts: torch.cat(ts, -1), axis=-1)
        x = self.normal(6, 4)
        self.check_torch("split", [x], lambda t: t.chunk(3), splits=3)
        self.check_torch("split", [x], lambda t: t.split([1, 0, 3], 1), splits=[1, 0, 3], axis=-1)
        self.check("split", [x], x, splits=[6])

    def test_pads(self):
        x = self.normal(2, 3, 4, 5)
        modes = {"constant_pad": "constant", "edge_pad": "replicate", "reflection_pad": "reflect"}
        for name, pads in itertools.product(modes, [[1, 2, 0, 0], [4, 0, 2, 3], [2, -1, -1, 1]]):
            self.check_torch(name, [x], lambda t, a=(pads, modes[name]): F.pad(t, *a), pads=pads)
        self.check_torch(
            "constantPad", [x], lambda t: F.pad(t, [1, 0], value=7), pads=[1, 0], value=7
        )
        self.check("constant_pad", [np.zeros(0)], np.ones(3), pads=[1, 2], value=1)


class Indices(ArrayTest):
    def test_gather_adds_up_repeated_indices(self):
        x = self.normal(4, 5, 4)
        for axis, shape in itertools.product([0, 1, -1], [(), (9,), (2, 3), (0,)]):

            def peer(t, indices, axis=axis % 3):
                return t[(slice(None),) * axis + (indices,)]

            self.check_torch("gather", [x, self.integers(-4, 3, *shape)], peer, axis=axis)

    def test_indices_of_any_dtype(self):
        x = self.normal(300, 2)
        for dtype in INTEGERS:
            indices = self.integers(0 if dtype[0] == "u" else -128, 127, 20, dtype=dtype)
            self.check("gather", [x, indices], x[indices])

    def test_gather_can_give_zeros(self):
        x, indices = self.normal(3, 2), np.array([0, 3, -1, -4, 2**31 - 1], np.int32)
        self.check(
            "gather", [x, indices], np.stack([x[0], [0, 0], x[-1], [0, 0], [0, 0]]), zero_OOR=True
        )

    def test_groupedgather(self):
        def peer(t, indices):
            return torch.stack([group[:, picks] for group, picks in zip(t, indices)])

        operands = [self.normal(2, 3, 4, 2), self.integers(0, 3, 2, 5)]
        self.check_torch("groupedgather", operands, peer, axis=2, group_size=2)

    def test_scatter(self):
        indices = self.rng.permuted(np.tile(np.arange(5, dtype=np.int32), (3, 1)), axis=1)[:, :2]
        operands = [self.normal(4, 5), indices, self.normal(3, 2)]
        self.check_torch("scatter", operands, lambda t, i, v: t.scatter(1, i, v), axis=-1)
        operands = [np.zeros(3), np.array([1, -2, 0], np.int32), np.array([5.0, 6, 7])]
        self.check("scatter", operands, np.array([7.0, 6, 0]))

    def test_scatter_reduce(self):
        peers = {"sum": "sum", "prod": "prod", "max": "amax", "min": "amin"}
        for (ours, theirs), shape in itertools.product(peers.items(), [(9,), (3, 9)]):

            def peer(data, indices, initial=None, theirs=theirs):
                start = torch.full((3, 5), float(theirs == "prod"), dtype=data.dtype)
                return (start if initial is None else initial).scatter_reduce(
                    1, indices.expand(3, 9), data, theirs, include_self=initial is not None
                )

            # Small whole numbers make ties, and zeros among the factors.
            data = self.integers(-2, 1, 3, 9, dtype="float64") + (ours != "prod") * 0.5
            indices = self.integers(0, 3, *shape)
            initial = self.integers(-2, 1, 3, 5, dtype="float64") + 0.5
            self.check_torch(
                "scatter_reduce", [data, indices, initial], peer, reduction=ours, axis=1
            )
            self.check_torch(
                "scatter_reduce", [data, indices], peer, reduction=ours, axis=1, axis_size=5
            )

    def test_dynamic_slices(self):
        def update(t, _, part):
            t = t.clone()
            t[1:3, :, 2:5] = part
            return t

        x, attrs = self.normal(4, 2, 6), {"axes": [-1, 0], "sizes": [3, 2]}
        for index in (np.array([2, 1], np.uint32), np.array([-4, -3], np.int32)):
            self.check_torch("dynamic_slice", [x, index], lambda t, _: t[1:3, :, 2:5], **attrs)
            self.check_torch("dynamic_update", [x, index, self.normal(2, 2, 3)], update, **attrs)

    def test_onehot(self):
        indices, values = self.integers(-4, 3, 2, 3), np.array([-1, 5], np.float32)
        expected = values[np.eye(4, dtype=int)[indices]]
        for axis in (0, 1, -1):
            self.check("onehot", [indices, 4, values], np.moveaxis(expected, -1, axis), axis=axis)
        self.check("onehot", [np.int32(1), 3, values], values[[0, 1, 0]])

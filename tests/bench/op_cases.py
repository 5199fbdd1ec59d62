"""Single ops at large sizes, each with the PyTorch call that does the same."""

import dataclasses

import torch
import torch.nn.functional as F

WIDE = (1024, 1024)
IMAGES = (8, 32, 56, 56)
FLOATS = ("float32", "float64", "float16", "bfloat16")
INTEGERS = ("int32", "int64", "int16", "int8", "uint8")
REALS = FLOATS + INTEGERS
COMPLEX = ("complex64",)  # safetensors has no complex128.


@dataclasses.dataclass
class Operand:
    """Values are uniform in [low, high). Without a dtype it takes the case's."""

    shape: tuple = WIDE
    dtype: str | None = None
    low: float = 1
    high: float = 9


@dataclasses.dataclass
class Case:
    op: str
    peer: object
    operands: tuple = (Operand(),)
    attrs: dict = dataclasses.field(default_factory=dict)
    dtypes: tuple = FLOATS
    results: int = 1
    literals: tuple = ()


X = Operand()
UNIT = Operand(low=-0.9, high=0.9)
FLAGS = Operand(dtype="bool", low=0, high=2)
ROW = Operand((1024,))
SHORT = Operand((262144, 4))
PICKS = Operand((1024,), "int64", 0, 1024)
PLACES = Operand(WIDE, "int64", 0, 1024)
SQUARE = Operand((512, 512), low=0, high=2)


def dense(view):
    """PyTorch's views cost nothing until they are read, and our outputs are always written."""
    return lambda *ts: view(*ts).contiguous()


def elementwise_cases():
    for name in "sqrt rsqrt exp expm1 log log1p log2 sin cos tan atan sinh cosh tanh".split():
        yield Case(name, getattr(torch, name))
    for name in "asinh acosh erf sigmoid floor ceil round isnan isinf isfinite".split():
        yield Case(name, getattr(torch, name))
    for name in ("asin", "acos", "atanh"):
        yield Case(name, getattr(torch, name), (UNIT,))
    for name in ("abs", "sign", "relu", "square"):
        yield Case(name, getattr(torch, name), dtypes=REALS)
    yield Case("negate", torch.neg, dtypes=REALS + COMPLEX)
    yield Case("gelu", lambda t: F.gelu(t, approximate="tanh"))
    yield Case("geluerf", F.gelu)
    yield Case("swish", F.silu)
    for name, peer in (("Elu", F.elu), ("Softplus", F.softplus), ("HardSwish", F.hardswish)):
        yield Case(f"onnx.{name}", peer, (Operand(low=-4, high=4),))
    yield Case("clip", lambda t: t.clamp(2, 5), attrs={"min": 2, "max": 5}, dtypes=REALS)
    for name in ("add", "sub", "mul"):
        yield Case(name, getattr(torch, name), (X, X), dtypes=REALS + COMPLEX)
    yield Case("add", torch.add, (SHORT, Operand((4,))))
    yield Case("div", torch.div, (X, X), dtypes=FLOATS + COMPLEX)
    yield Case("div", lambda x, y: x.div(y, rounding_mode="trunc"), (X, X), dtypes=INTEGERS)
    for name in ("fmod", "pow", "maximum", "minimum", "less", "greater_equal"):
        yield Case(name, getattr(torch, name), (X, X), dtypes=REALS)
    for exponent in (3, 0.5, -0.5, -1, -2):
        yield Case("pow", lambda t, e=exponent: t**e, literals=(exponent,))
    yield Case("atan2", torch.atan2, (X, X))
    yield Case("equal", torch.eq, (X, X), dtypes=REALS)
    yield Case("bitwise_xor", torch.bitwise_xor, (X, X), dtypes=INTEGERS)
    yield Case("shift_left", torch.bitwise_left_shift, (X, X), dtypes=INTEGERS)
    yield Case("logical_and", torch.logical_and, (FLAGS, FLAGS), dtypes=("bool",))
    yield Case("where", torch.where, (FLAGS, X, X), dtypes=REALS + COMPLEX)
    for target in (*REALS, "bool"):
        dtypes = tuple(dtype for dtype in (*REALS, "bool") if dtype != target)
        wanted = getattr(torch, target)
        yield Case(
            "cast", lambda t, to=wanted: t.to(to), attrs={"data_type": target}, dtypes=dtypes
        )
    yield Case(
        "pow2scale_cast_to_fp8",
        lambda t: (t * 4).to(torch.float8_e4m3fnuz),
        attrs={"data_type": "float8_143"},
        dtypes=("float32", "float16"),
        literals=(2,),
    )
    yield Case("dropout", lambda t: F.dropout(t, 0.1), attrs={"p": 0.1})
    yield Case("random_normal", lambda: torch.randn(WIDE), (), {"shape": WIDE}, ("float32",))
    yield Case("random_uniform", lambda: torch.rand(WIDE), (), {"shape": WIDE}, ("float32",))


def reduction_cases():
    peers = {"sum": torch.sum, "mean": torch.mean, "max": torch.amax, "logsumexp": torch.logsumexp}
    for name, peer in peers.items():
        dtypes = REALS if name in ("sum", "max") else FLOATS
        for operand, axis in (
            (X, [1]),
            (X, [0]),
            (X, [0, 1]),
            (SHORT, [1]),
            (SHORT, [0]),
            (Operand(IMAGES), [0, 2, 3]),
        ):
            yield Case(name, lambda t, f=peer, a=axis: f(t, a), (operand,), {"axis": axis}, dtypes)
    yield Case("prod", lambda t: t.prod(1), attrs={"axis": 1})
    yield Case("l2", lambda t: t.norm(dim=1), attrs={"axis": 1})
    yield Case("median", lambda t: t.median(1), attrs={"axis": 1})
    for axis in (0, 1):
        yield Case("argmax", lambda t, a=axis: t.argmax(a), attrs={"dim": axis}, dtypes=REALS)
        yield Case(
            "cumsum",
            lambda t, a=axis: t.cumsum(a, dtype=t.dtype),
            attrs={"dim": axis},
            dtypes=REALS,
        )
        yield Case("argmax", lambda t, a=axis: t.argmax(a), (SHORT,), {"dim": axis}, ("float32",))
        yield Case("cumsum", lambda t, a=axis: t.cumsum(a), (SHORT,), {"dim": axis})
        yield Case("softmax", lambda t, a=axis: t.softmax(a), attrs={"axis": axis})
        yield Case("log_softmax", lambda t, a=axis: t.log_softmax(a), attrs={"axis": axis})
    yield Case("softmax", lambda t: t.softmax(1), (SHORT,))
    for shape in ((10000, 3, 32), (15000, 32, 2), (1250, 100, 8), (3500, 17, 17), (1, 2, 500000)):
        small = {"operands": (Operand(shape),), "dtypes": ("float32",)}
        yield Case("softmax", lambda t: t.softmax(1), attrs={"axis": 1}, **small)
        yield Case("sum", lambda t: t.sum(1), attrs={"axis": [1]}, **small)
    for k in (5, 1024):
        yield Case(
            "topk",
            lambda t, k=k: t.topk(k),
            attrs={"k": k, "axis": 1, "largest": True, "sorted": True},
            results=2,
        )
    yield Case(
        "histogram",
        lambda t: torch.bincount(torch.bucketize(t.flatten(), torch.arange(2.0, 9))),
        attrs={"levels": list(range(2, 9)), "absolute_of_input": False},
        dtypes=("float32",),
    )


def movement_cases():
    sizes = ("float32", "float64", "float16", "int8")
    for shape in (WIDE, (262144, 3), (3, 262144)):
        yield Case("transpose", dense(torch.t), (Operand(shape),), dtypes=sizes)
    for shape, order in (
        ((65536, 4, 4), (0, 2, 1)),
        ((16, 16000, 4), (2, 0, 1)),
        ((625, 64, 5, 5), (1, 3, 0, 2)),
        ((2000, 5, 32, 3), (0, 2, 1, 3)),
    ):
        permute = dense(lambda t, o=order: t.permute(o))
        yield Case("transpose", permute, (Operand(shape),), {"permutation": order}, ("float32",))
    for order in ((0, 2, 3, 1), (3, 2, 1, 0), (1, 0, 2, 3)):
        yield Case(
            "transpose",
            dense(lambda t, o=order: t.permute(o)),
            (Operand(IMAGES),),
            {"permutation": order},
            sizes,
        )
    yield Case("slice", dense(lambda t: t[:, ::2]), attrs={"step": 2, "axis": 1}, dtypes=sizes)
    yield Case("slice", lambda t: t.flip(1), attrs={"step": -1, "axis": 1}, dtypes=sizes)
    yield Case(
        "expand", dense(lambda t: t.expand(WIDE)), (Operand((1024, 1)),), {"shape": WIDE}, sizes
    )
    for operand in (X, SHORT):
        yield Case("concat", lambda *ts: torch.cat(ts, 1), (operand, operand), {"axis": 1}, sizes)
    for name, mode in (("constant", "constant"), ("edge", "replicate"), ("reflection", "reflect")):
        yield Case(
            f"{name}_pad",
            lambda t, m=mode: F.pad(t, (2, 2, 2, 2), m),
            (Operand(IMAGES),),
            {"pads": [2, 2, 2, 2]},
            ("float32", "float64", "float16"),
        )
    for width in (4, 16):
        rows, picks = Operand((1024, width)), Operand((2**20 // width,), "int64", 0, 1024)
        yield Case("gather", lambda t, i: t.index_select(0, i), (rows, picks), dtypes=sizes)
    yield Case("onnx.GatherElements", lambda t, i: t.gather(1, i), (X, PLACES), {"axis": 1}, sizes)
    yield Case(
        "scatter_reduce",
        lambda v, i, t: t.index_add(0, i, v),
        (SHORT, Operand((262144,), "int64", 0, 1024), Operand((1024, 4))),
        {"reduction": "sum"},
        ("float32",),
    )
    for axis in (0, 1):
        yield Case(
            "gather", lambda t, i, a=axis: t.index_select(a, i), (X, PICKS), {"axis": axis}, sizes
        )
        yield Case(
            "scatter",
            lambda t, i, v, a=axis: t.scatter(a, i, v),
            (X, PLACES, X),
            {"axis": axis},
            sizes,
        )
    for mode, theirs in (("sum", "sum"), ("max", "amax")):
        yield Case(
            "scatter_reduce",
            lambda v, i, t, m=theirs: t.scatter_reduce(1, i, v, m),
            (X, PLACES, X),
            {"axis": 1, "reduction": mode},
            ("float32", "float64", "int32"),
        )


def layer_cases():
    channels = Operand((32,))
    yield Case("layer_norm", lambda t, w, b: F.layer_norm(t, w.shape, w, b), (X, ROW, ROW))
    yield Case(
        "group_norm",
        lambda t, w, b: F.group_norm(t, 4, w, b),
        (Operand(IMAGES), channels, channels),
        {"num_groups": 4},
    )
    yield Case(
        "batch_norm_inference",
        lambda t, w, b, m, v: F.batch_norm(t, m, v, w, b),
        (Operand(IMAGES), *[channels] * 4),
    )
    yield Case("cross_entropy", F.cross_entropy, (X, PICKS))
    yield Case(
        "matmul",
        torch.matmul,
        (SQUARE, SQUARE),
        dtypes=("float32", "float64", "bfloat16", "int32", "int64"),
    )
    for left, right in (
        (WIDE, (1024,)),
        ((1024,), WIDE),
        ((4096, 8, 8), (4096, 8, 8)),
        ((16, 65536), (65536, 16)),
        ((65536, 3, 3), (65536, 3, 1)),
    ):
        yield Case(
            "matmul", torch.matmul, (Operand(left), Operand(right)), dtypes=("float32", "float64")
        )
    for left, right in ((WIDE, (1024,)), ((4096, 1, 64), (4096, 64, 1))):
        yield Case(
            "matmul", torch.matmul, (Operand(left), Operand(right)), dtypes=("float16", "bfloat16")
        )
    images, filters = Operand(IMAGES), Operand((32, 32, 3, 3), low=0, high=0.1)
    yield Case("conv", F.conv2d, (images, filters), dtypes=("float32", "float64", "bfloat16"))
    yield Case(
        "conv_transpose",
        lambda t, w: F.conv_transpose2d(t, w, stride=2),
        (images, filters),
        {"stride": [2, 2]},
        ("float32",),
    )
    yield Case(
        "onnx.GridSample",
        lambda t, grid: F.grid_sample(t, grid, align_corners=False),
        (images, Operand((8, 56, 56, 2), low=-1, high=1)),
        dtypes=("float32",),
    )
    window = {"kernel_size": [3, 3], "stride": [2, 2]}
    yield Case("max_pool", lambda t: F.max_pool2d(t, 3, 2), (images,), window)
    yield Case("average_pool", lambda t: F.avg_pool2d(t, 3, 2), (images,), window)
    for mode, theirs in (("nearest", "nearest"), ("linear", "bilinear")):
        yield Case(
            "interpolate",
            lambda t, m=theirs: F.interpolate(t, scale_factor=2, mode=m),
            (images,),
            {"scale_factor": [1, 1, 2, 2], "mode": mode},
            ("float32",),
        )


CASES = [*elementwise_cases(), *reduction_cases(), *movement_cases(), *layer_cases()]

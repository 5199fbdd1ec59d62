"""Graph documents of several architectures, for the tests of memory planning."""

import math
import random

from harness import declare, op


class Network:
    """A document under construction. Its data are variables, so a run needs no inputs."""

    def __init__(self, location=None):
        self.document = {"variables": [], "ops": [], "outputs": []}
        self.location = location

    def op(self, name, *inputs, **attrs):
        result = f"t{len(self.document['ops'])}"
        self.document["ops"].append(op(name, list(inputs), result, **attrs))
        return result

    def variable(self, shape, std, **more):
        name = f"v{len(self.document['variables'])}"
        init = {"kind": "normal", "std": std}
        self.document["variables"].append(declare(name, shape, init=init, **more))
        return name

    def data(self, *shape):
        return self.variable(list(shape), 1, trainable=False)

    def weight(self, *shape):
        placed = {"location": self.location} if self.location else {}
        return self.variable(list(shape), 1 / math.sqrt(shape[0]), **placed)

    def linear(self, x, fan_in, fan_out):
        product = self.op("matmul", x, self.weight(fan_in, fan_out))
        return self.op("add", product, self.weight(fan_out))

    def norm(self, x, width):
        return self.op("layer_norm", x, self.weight(width), self.weight(width))

    def returning(self, name):
        self.document["outputs"] = [name]
        return self.document

    def training(self, y, optimizer):
        loss = self.op("mean", self.op("mul", y, y))
        self.document["ops"].append(op("minimize", [loss], optimizer=optimizer, lr=0.01))
        return self.returning(loss)


def deep_mlp(net, layers=16, rows=256, width=32, checkpoint_every=None, dropout=None):
    x = net.data(rows, width)
    for layer in range(1, layers + 1):
        x = net.op("gelu", net.linear(x, width, width))
        if dropout:
            x = net.op("dropout", x, p=dropout)
        if checkpoint_every and layer % checkpoint_every == 0 and layer < layers:
            x = net.op("recomputation_checkpoint", x)
    return x


def attention(net, x, rows, width, heads):
    def per_head(permutation):
        split = net.op("reshape", net.linear(x, width, width), shape=[rows, heads, width // heads])
        return net.op("transpose", split, permutation=permutation)

    scores = net.op("matmul", per_head([1, 0, 2]), per_head([1, 2, 0]))
    weights = net.op("softmax", net.op("mul", scores, math.sqrt(heads / width)))
    mixed = net.op("matmul", weights, per_head([1, 0, 2]))
    joined = net.op("transpose", mixed, permutation=[1, 0, 2])
    return net.linear(net.op("reshape", joined, shape=[rows, width]), width, width)


def transformer(net, layers=6, rows=128, width=32, heads=4, vocabulary=64):
    tokens = [7 * row % vocabulary for row in range(rows)]
    net.document["constants"] = [declare("tokens", [rows], "int32", data=tokens)]
    x = net.op("gather", net.weight(vocabulary, width), "tokens", axis=0)
    for _ in range(layers):
        x = net.op("add", x, attention(net, net.norm(x, width), rows, width, heads))
        hidden = net.op("gelu", net.linear(net.norm(x, width), width, 4 * width))
        x = net.op("add", x, net.linear(hidden, 4 * width, width))
    return x


def u_net(net, levels=4, rows=512, width=16):
    """Each level halves the rows and doubles the width, and skips across to the way back up."""

    def block(x, fan_in, fan_out):
        for _ in range(3):
            x, fan_in = net.op("gelu", net.linear(x, fan_in, fan_out)), fan_out
        return x

    x, skips = net.data(rows, width), []
    for _ in range(levels):
        skips.append(block(x, width, width))
        rows, width = rows // 2, width * 2
        x = net.op("reshape", skips[-1], shape=[rows, width])
    for skip in reversed(skips):
        rows, width = rows * 2, width // 2
        x = net.op("reshape", x, shape=[rows, width])
        x = block(net.op("concat", x, skip, axis=1), 2 * width, width)
    return x


def unrolled_gru(net, steps=24, rows=64, width=32):
    """Every time step shares the weights, so their gradients are long sums."""
    sequence, state = net.data(steps * rows, width), net.data(rows, width)
    gate_weight, new_weight = net.weight(2 * width, width), net.weight(2 * width, width)
    for step in range(steps):
        x = net.op("slice", sequence, start=[step * rows], stop=[(step + 1) * rows], axis=[0])
        both = net.op("concat", x, state, axis=1)
        gate = net.op("sigmoid", net.op("matmul", both, gate_weight))
        new = net.op("tanh", net.op("matmul", both, new_weight))
        state = net.op("add", state, net.op("mul", gate, net.op("sub", new, state)))
    return state


def looped_rnn(net, steps=24, rows=64, width=32):
    weight = net.weight(width, width)
    state = net.op("start_for_loop", net.data(rows, width))
    following = net.op("tanh", net.op("matmul", state, weight))
    return net.op("end_for_loop", following, trip_count=steps)


def random_network(net, seed, side=16):
    """Square tensors joined at random, through views, control flow and checkpoints."""
    rng = random.Random(seed)
    tensors = [net.data(side, side), net.weight(side, side)]

    def pick():
        return rng.choice(tensors[-3:] if rng.random() < 0.7 else tensors)

    def loop(x, y):
        carried = net.op("start_for_loop", x)
        return net.op("end_for_loop", net.op("sin", net.op("mul", carried, y)), trip_count=3)

    def branch(x, y):
        net.document["ops"].append(op("start_if_block", [net.op("less", net.op("sum", x), 0.5)]))
        net.document["ops"].append(op("start_else_block", [net.op("sin", y)]))
        return net.op("end_if_block", x)

    def middle(x, y):
        joined = net.op("concat", x, y, axis=0)
        return net.op("slice", joined, start=[3], stop=[3 + side], axis=[0])

    layers = [
        lambda x, y: net.op("tanh", net.linear(x, side, side)),
        lambda x, y: net.op("sin", net.op("matmul", x, net.op("softmax", y))),
        lambda x, y: net.op("mul", x, net.op("sigmoid", y)),
        lambda x, y: net.op("add", x, y),
        lambda x, y: net.op("transpose", x, permutation=[1, 0]),
        lambda x, y: net.op("expand", net.op("mean", x, axis=[0]), shape=[side, side]),
        lambda x, y: net.op("dropout", x, p=0.2),
        lambda x, y: net.op("recomputation_checkpoint", x),
        loop,
        branch,
        middle,
    ]
    for _ in range(rng.randrange(5, 40)):
        tensors.append(rng.choice(layers)(pick(), pick()))
    return net.op("add", net.linear(tensors[-1], side, side), pick())


def training_step(architecture, location=None, optimizer="adam", **shape):
    net = Network(location)
    return net.training(architecture(net, **shape), optimizer)

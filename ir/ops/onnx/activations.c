/* Activation functions. A branch that is not selected never overflows, so gradients stay finite. */
#include "ir/ops/onnx/common.h"

static Value *is_above(Builder *b, Value *x, double threshold)
{
    return ir_less(b, ir_number(b, x, threshold), x);
}

/* x above 0, and height (exp(x * rate) - 1) elsewhere. */
static Value *exponential_unit(Builder *b, const Node *node, double height, double rate)
{
    Value *x = wide_operand(b, node, 0);
    Value *is_positive = is_above(b, x, 0);
    Value *curve = ir_unary(b, PRIM_EXPM1, ir_scale(b, ir_zero_if(b, is_positive, x), rate));
    return ir_select(b, is_positive, x, ir_scale(b, curve, height));
}

static void elu_decompose(Builder *b, const Node *node, Values *results)
{
    give_narrowed(b, node, results, exponential_unit(b, node, attr_float(node, "alpha"), 1));
}

static void selu_decompose(Builder *b, const Node *node, Values *results)
{
    Value *unit = exponential_unit(b, node, attr_float(node, "alpha"), 1);
    give_narrowed(b, node, results, ir_scale(b, unit, attr_float(node, "gamma")));
}

static void celu_decompose(Builder *b, const Node *node, Values *results)
{
    double alpha = attr_float(node, "alpha");
    give_narrowed(b, node, results, exponential_unit(b, node, alpha, 1 / alpha));
}

static void gelu_decompose(Builder *b, const Node *node, Values *results)
{
    give(b, results, ir_op(b, attr_int(node, "approximate") ? "gelu" : "geluerf", node->in, NULL));
}

static void hard_sigmoid_decompose(Builder *b, const Node *node, Values *results)
{
    Value *x = wide_operand(b, node, 0);
    Value *line = ir_offset(b, ir_scale(b, x, attr_float(node, "alpha")), attr_float(node, "beta"));
    give_narrowed(b, node, results, ir_clip(b, line, 0, 1));
}

/* Shifting before scaling lets the two products run as one kernel. */
static void hard_swish_decompose(Builder *b, const Node *node, Values *results)
{
    Value *x = wide_operand(b, node, 0);
    Value *gate = ir_scale(b, ir_clip(b, ir_offset(b, x, 3), 0, 6), 1.0 / 6);
    give_narrowed(b, node, results, ir_mul(b, x, gate));
}

static void swish_decompose(Builder *b, const Node *node, Values *results)
{
    Value *x = wide_operand(b, node, 0);
    Value *gate = ir_unary(b, PRIM_SIGMOID, ir_scale(b, x, attr_float(node, "alpha")));
    give_narrowed(b, node, results, ir_mul(b, x, gate));
}

static Value *leak(Builder *b, Value *x, Value *slope)
{
    Value *leaked = ir_mul(b, x, slope);
    return ir_select(b, is_above(b, x, 0), x, leaked);
}

static void leaky_relu_decompose(Builder *b, const Node *node, Values *results)
{
    Value *x = wide_operand(b, node, 0);
    give_narrowed(b, node, results, leak(b, x, ir_number(b, x, attr_float(node, "alpha"))));
}

static void prelu_decompose(Builder *b, const Node *node, Values *results)
{
    require_broadcasts_to(operand(node, 1), shape_of(operand(node, 0)));
    give(b, results, leak(b, operand(node, 0), operand(node, 1)));
}

static void thresholded_relu_decompose(Builder *b, const Node *node, Values *results)
{
    Value *is_kept = is_above(b, wide_operand(b, node, 0), attr_float(node, "alpha"));
    give(b, results, ir_keep_if(b, is_kept, operand(node, 0)));
}

/* max(x, 0) + log1p(exp(-|x|)) */
static Value *softplus(Builder *b, Value *x)
{
    Value *is_positive = is_above(b, x, 0);
    Value *below = ir_select(b, is_positive, ir_unary(b, PRIM_NEGATE, x), x);
    Value *excess = ir_unary(b, PRIM_LOG1P, ir_unary(b, PRIM_EXP, below));
    return ir_add(b, ir_keep_if(b, is_positive, x), excess);
}

static void softplus_decompose(Builder *b, const Node *node, Values *results)
{
    give_narrowed(b, node, results, softplus(b, wide_operand(b, node, 0)));
}

static void mish_decompose(Builder *b, const Node *node, Values *results)
{
    Value *x = wide_operand(b, node, 0);
    give_narrowed(b, node, results, ir_mul(b, x, ir_unary(b, PRIM_TANH, softplus(b, x))));
}

static void softsign_decompose(Builder *b, const Node *node, Values *results)
{
    Value *x = wide_operand(b, node, 0);
    give_narrowed(b, node, results, ir_div(b, x, ir_offset(b, ir_unary(b, PRIM_ABS, x), 1)));
}

static void shrink_decompose(Builder *b, const Node *node, Values *results)
{
    Value *x = wide_operand(b, node, 0);
    double bias = attr_float(node, "bias");
    double limit = attr_float(node, "lambd");
    Value *is_high = is_above(b, x, limit);
    Value *high = ir_keep_if(b, is_high, ir_offset(b, x, -bias));
    Value *is_low = ir_less(b, x, ir_number(b, x, -limit));
    give_narrowed(b, node, results, ir_select(b, is_low, ir_offset(b, x, bias), high));
}

static void hardmax_decompose(Builder *b, const Node *node, Values *results)
{
    Value *x = operand(node, 0);
    int axis = attr_axis(node, "axis", x);
    Value *first =
        ir_op(b, "argmax", node->in, ATTRS(WITH_INT("dim", axis), WITH_BOOL("keepdim", true)));
    Value *is_first = ir_binary(b, PRIM_EQUAL, first, ir_positions(b, DTYPE_INT32, x, axis));
    give_narrowed(b, node, results, is_first);
}

#define ON_FLOATS .example = "T[2,3] -> T[2,3]", .slots = SLOTS({"X", DTYPES_FLOAT})
#define WITH_ALPHA(value) .attrs = ATTR_SPECS(FLOAT_ATTR("alpha", value))
#define ALONG_AXIS .attrs = ATTR_SPECS(INT_ATTR("axis", -1))

const OpDef onnx_activation_ops[] = {
    {ONNX_OP("Celu", celu_decompose, "X above 0, else alpha * (exp(X / alpha) - 1)."), ON_FLOATS,
     WITH_ALPHA(1)},
    {ONNX_OP("Elu", elu_decompose, "X above 0, else alpha * (exp(X) - 1)."), ON_FLOATS,
     WITH_ALPHA(1)},
    {ONNX_OP("Selu", selu_decompose, "gamma * Elu(X)."), ON_FLOATS,
     .attrs = ATTR_SPECS(FLOAT_ATTR("alpha", 1.6732632423543772),
                         FLOAT_ATTR("gamma", 1.0507009873554805))},
    {ONNX_OP("Gelu", gelu_decompose, "As `geluerf`, or with \"tanh\" as `gelu`."), ON_FLOATS,
     .attrs = ATTR_SPECS(CHOICE_ATTR("approximate", "none", "tanh"))},
    {ONNX_OP("HardSigmoid", hard_sigmoid_decompose, "alpha * X + beta, held between 0 and 1."),
     ON_FLOATS, .attrs = ATTR_SPECS(FLOAT_ATTR("alpha", 0.2), FLOAT_ATTR("beta", 0.5))},
    {ONNX_OP("HardSwish", hard_swish_decompose, "X * clip(X / 6 + 1 / 2, 0, 1)."), ON_FLOATS},
    {ONNX_OP("Swish", swish_decompose, "X * sigmoid(alpha * X)."), ON_FLOATS, WITH_ALPHA(1)},
    {ONNX_OP("LeakyRelu", leaky_relu_decompose, "X above 0, else alpha * X."), ON_FLOATS,
     WITH_ALPHA(0.01)},
    {ONNX_OP("PRelu", prelu_decompose, "X above 0, else slope * X."),
     .example = "T[2,3], T[3] -> T[2,3]",
     .slots = SLOTS({"X", DTYPES_ARITHMETIC}, {"slope", DTYPES_ARITHMETIC})},
    {ONNX_OP("ThresholdedRelu", thresholded_relu_decompose, "X above alpha, else 0."), ON_FLOATS,
     WITH_ALPHA(1)},
    {ONNX_OP("Softplus", softplus_decompose, "log(1 + exp(X)), without overflow."), ON_FLOATS},
    {ONNX_OP("Mish", mish_decompose, "X * tanh(Softplus(X))."), ON_FLOATS},
    {ONNX_OP("Softsign", softsign_decompose, "X / (1 + abs(X))."), ON_FLOATS},
    {ONNX_OP("Shrink", shrink_decompose, "0 within lambd of 0, else X moved towards it by bias."),
     ON_FLOATS, .attrs = ATTR_SPECS(FLOAT_ATTR("bias", 0), FLOAT_ATTR("lambd", 0.5))},
    {ONNX_OP("Softmax", onnx_forward, "As `softmax`."), ON_FLOATS, ALONG_AXIS},
    {ONNX_OP("LogSoftmax", onnx_forward, "As `log_softmax`."), ON_FLOATS, ALONG_AXIS},
    {ONNX_OP("Hardmax", hardmax_decompose, "1 at the first maximum along `axis`, and 0 elsewhere."),
     ON_FLOATS, ALONG_AXIS},
    {0},
};

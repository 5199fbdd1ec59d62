/* Ops that cut, join and pad at fixed places. */
#include <inttypes.h>

#include "ir/ops/onnx/common.h"
#include "ir/ops/pad.h"
#include "ir/ops/regions.h"
#include "ir/ops/registry.h"

/* Unlike Python's, a backward slice that starts before the axis takes its first element. */
static void slice_decompose(Builder *b, const Node *node, Values *results)
{
    Value *x = operand(node, 0);
    Shape starts = known_ints(operand(node, 1));
    Shape ends = known_ints(operand(node, 2));
    Shape axes = node_operand(node, 3) ? known_ints(operand(node, 3)) : first_axes(starts.rank);
    Shape steps = known_ints(node_operand(node, 4));
    while (!node_operand(node, 4) && steps.rank < starts.rank)
        shape_append(&steps, 1);
    for (int i = 0; i < axes.rank; i++) {
        if (starts.dims[i] < -dim_of(x, axes.dims[i]))
            starts.dims[i] = 0;
    }
    give(b, results,
         ir_op(b, "slice", VALUES(x),
               ATTRS(WITH_SHAPE("start", starts), WITH_SHAPE("stop", ends),
                     WITH_SHAPE("axis", axes), WITH_SHAPE("step", steps))));
}

/* Equal parts, of which the last may be shorter. */
static Attr even_sizes(Builder *b, const Node *node, int64_t length)
{
    bool is_counted = attr_given(node, "num_outputs") || node->wanted_results == 0;
    int64_t count = is_counted ? attr_size(node, "num_outputs") : node->wanted_results;
    limit_enforce(count, graph_limits.source_ops, "parts", "--max-ops");
    int64_t *sizes = NEW_ARRAY(b->arena, int64_t, count);
    int64_t size = (length + count - 1) / count;
    for (int64_t i = 0; i < count; i++)
        sizes[i] = i < count - 1 ? size : length - i * size;
    return (Attr){ATTR_INTS, (int)count, .integers = sizes};
}

static Attr listed_sizes(Builder *b, Value *list)
{
    int64_t *sizes = NEW_ARRAY(b->arena, int64_t, count_of(list));
    for (int64_t i = 0; i < count_of(list); i++)
        sizes[i] = known_int_at(list, i);
    return (Attr){ATTR_INTS, (int)count_of(list), .integers = sizes};
}

static void split_decompose(Builder *b, const Node *node, Values *results)
{
    Value *x = operand(node, 0);
    int axis = attr_axis(node, "axis", x);
    Attr sizes = node_operand(node, 1) ? listed_sizes(b, operand(node, 1))
                                       : even_sizes(b, node, dim_of(x, axis));
    if (sizes.count == 1 && sizes.integers[0] != dim_of(x, axis))
        refuse_shape(x, "one part of %" PRId64 " does not cover axis %d", sizes.integers[0], axis);
    Node *ours =
        node_new(b, op_named("split"), VALUES(x), ATTRS({"splits", sizes}, WITH_INT("axis", axis)));
    ours->wanted_results = sizes.count;
    values_append(b->arena, results, builder_add(b, ours));
}

/* The choices of "mode" are those of PadMode, after this one. */
enum {
    PAD_WITH_CONSTANT
};

static void pad_decompose(Builder *b, const Node *node, Values *results)
{
    Value *x = operand(node, 0);
    const Value *pads = operand(node, 1);
    Shape axes = node_operand(node, 3) ? resolve_axes(known_ints(operand(node, 3)), rank_of(x))
                                       : first_axes(rank_of(x));
    if (count_of(pads) != 2 * axes.rank)
        refuse_shape(pads, "it must hold the begins of %d axes, then their ends", axes.rank);
    int64_t before[SHAPE_CAPACITY] = {0};
    int64_t after[SHAPE_CAPACITY] = {0};
    for (int i = 0; i < axes.rank; i++) {
        before[axes.dims[i]] = known_int_at(pads, i);
        after[axes.dims[i]] = known_int_at(pads, axes.rank + i);
    }
    Value *fill = node_operand(node, 2) ? ir_single(b, operand(node, 2)) : ir_number(b, x, 0);
    if (attr_int(node, "mode") == PAD_WITH_CONSTANT)
        give(b, results, ir_pad_constant(b, x, before, after, fill));
    else
        give(b, results, ir_pad(b, x, before, after, (PadMode)(attr_int(node, "mode") - 1)));
}

static void center_crop_pad_decompose(Builder *b, const Node *node, Values *results)
{
    Value *x = operand(node, 0);
    Shape sizes = known_ints(operand(node, 1));
    Shape axes = attr_given(node, "axes") ? resolve_axes(attr_shape(node, "axes"), rank_of(x))
                                          : first_axes(rank_of(x));
    if (sizes.rank != axes.rank)
        refuse_shape(operand(node, 1), "it must hold a size for each of %d axes", axes.rank);
    for (int i = 0; i < axes.rank; i++) {
        int64_t growth = require_size(sizes.dims[i], "shape") - dim_of(x, axes.dims[i]);
        x = ir_pad_axis(b, x, (int)axes.dims[i], growth / 2, growth - growth / 2, 0);
    }
    give(b, results, x);
}

const OpDef onnx_slicing_ops[] = {
    {ONNX_OP("Slice", slice_decompose, "As `slice`."),
     .example = "T[2,4], int64[1]=[-1], int64[1]=[0], int64[1]=[1], int64[1]=[-2] -> T[2,2]",
     .slots =
         SLOTS({"data", DTYPES_ALL}, {"starts", DTYPES_INDEX, SLOT_SETTING},
               {"ends", DTYPES_INDEX, SLOT_SETTING}, {"axes", DTYPES_INDEX, SLOT_OPTIONAL_SETTING},
               {"steps", DTYPES_INDEX, SLOT_OPTIONAL_SETTING})},
    {ONNX_OP("Concat", onnx_forward, "As `concat`."),
     .example = "T[2,1], T[2,2] {\"axis\": 1} -> T[2,3]",
     .slots = SLOTS({"inputs", DTYPES_ALL, SLOT_VARIADIC}),
     .attrs = ATTR_SPECS({"axis", ATTR_INT, ATTR_REQUIRED})},
    {ONNX_OP("Split", split_decompose,
             "Parts of the given sizes, or else equal parts of which the last may be shorter."),
     .example = "T[5] {\"num_outputs\": 2} -> T[3], T[2]",
     .slots = SLOTS({"input", DTYPES_ALL}, {"split", DTYPES_INDEX, SLOT_OPTIONAL_SETTING}),
     .attrs = ATTR_SPECS(INT_ATTR("axis", 0), {"num_outputs", ATTR_INT})},
    {ONNX_OP("Pad", pad_decompose, "`pads` holds all begins, then all ends. A negative one crops."),
     .example = "T[2,2], int64[4]=[0,1,1,0], T[] -> T[3,3]",
     .slots = SLOTS({"data", DTYPES_ALL}, {"pads", DTYPES_INDEX, SLOT_SETTING},
                    {"constant_value", DTYPES_ALL, SLOT_OPTIONAL},
                    {"axes", DTYPES_INDEX, SLOT_OPTIONAL_SETTING}),
     .attrs = ATTR_SPECS(CHOICE_ATTR("mode", "constant", "edge", "reflect", "wrap"))},
    {ONNX_OP("CenterCropPad", center_crop_pad_decompose,
             "Crops, or pads with zeros, about the middle."),
     .example = "T[3,2], int64[2]=[1,4] -> T[1,4]",
     .slots = SLOTS({"input_data", DTYPES_ALL}, {"shape", DTYPES_INDEX, SLOT_SETTING}),
     .attrs = ATTR_SPECS({"axes", ATTR_INTS})},
    {0},
};

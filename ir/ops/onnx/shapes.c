/* Ops that read a shape, or give the same elements another. */
#include <inttypes.h>

#include "ir/ops/onnx/common.h"

static int clamped_axis(int64_t axis, int rank)
{
    if (axis < 0)
        return axis < -rank ? 0 : (int)axis + rank;
    return axis > rank ? rank : (int)axis;
}

static void shape_decompose(Builder *b, const Node *node, Values *results)
{
    const Shape *shape = shape_of(operand(node, 0));
    int start = clamped_axis(attr_int(node, "start"), shape->rank);
    int end =
        attr_given(node, "end") ? clamped_axis(attr_int(node, "end"), shape->rank) : shape->rank;
    give(b, results, ir_ints(b, shape_from(shape->dims + start, end > start ? end - start : 0)));
}

static void size_decompose(Builder *b, const Node *node, Values *results)
{
    give(b, results, ir_scalar_int(b, DTYPE_INT64, count_of(operand(node, 0))));
}

static Value *with_list(Builder *b, const char *op, Value *x, const char *attr, Shape list)
{
    return ir_op(b, op, VALUES(x), ATTRS(WITH_SHAPE(attr, list)));
}

static void reshape_decompose(Builder *b, const Node *node, Values *results)
{
    Value *x = operand(node, 0);
    Shape shape = known_ints(operand(node, 1));
    for (int axis = 0; axis < shape.rank; axis++) {
        if (shape.dims[axis] == 0 && !attr_int(node, "allowzero"))
            shape.dims[axis] = dim_of(x, axis);
    }
    give(b, results, with_list(b, "reshape", x, "shape", shape));
}

static void flatten_decompose(Builder *b, const Node *node, Values *results)
{
    Value *x = operand(node, 0);
    int axis = attr_int(node, "axis") == rank_of(x) ? rank_of(x) : attr_axis(node, "axis", x);
    int64_t rows = shape_count_between(shape_of(x), 0, axis);
    int64_t columns = shape_count_between(shape_of(x), axis, rank_of(x));
    give(b, results, ir_reshape(b, x, SHAPE(rows, columns)));
}

static void squeeze_decompose(Builder *b, const Node *node, Values *results)
{
    Value *x = operand(node, 0);
    if (node_operand(node, 1))
        give(b, results, with_list(b, "squeeze", x, "axes", known_ints(operand(node, 1))));
    else
        give(b, results, ir_op(b, "squeeze", VALUES(x), NULL));
}

static void unsqueeze_decompose(Builder *b, const Node *node, Values *results)
{
    Shape axes = known_ints(operand(node, 1));
    give(b, results, with_list(b, "unsqueeze", operand(node, 0), "axes", axes));
}

static void transpose_decompose(Builder *b, const Node *node, Values *results)
{
    give(b, results,
         ir_op(b, "transpose", node->in, ATTRS({"permutation", *node_attr(node, "perm")})));
}

static void expand_decompose(Builder *b, const Node *node, Values *results)
{
    Shape shape = known_ints(operand(node, 1));
    give(b, results, with_list(b, "expand", operand(node, 0), "shape", shape));
}

static void tile_decompose(Builder *b, const Node *node, Values *results)
{
    Value *x = operand(node, 0);
    Shape repeats = known_ints(operand(node, 1));
    if (repeats.rank != rank_of(x))
        refuse_shapes(x, operand(node, 1), "each axis needs one count of repeats");
    for (int axis = repeats.rank - 1; axis >= 0; axis--) {
        Value *single = ir_insert_axis(b, x, axis);
        Shape repeated = *shape_of(single);
        Shape merged = *shape_of(x);
        repeated.dims[axis] = repeats.dims[axis];
        merged.dims[axis] = size_product(merged.dims[axis], repeats.dims[axis]);
        x = ir_reshape(b, ir_expand(b, single, repeated), merged);
    }
    give(b, results, x);
}

static void depth_to_space_decompose(Builder *b, const Node *node, Values *results)
{
    Value *x = operand(node, 0);
    require_rank(x, 4);
    const int64_t *dims = shape_of(x)->dims;
    int64_t block = attr_size(node, "blocksize");
    int64_t depth = dims[1] / size_product(block, block);
    bool is_depth_first = attr_int(node, "mode");
    x = ir_reshape(b, x,
                   is_depth_first ? SHAPE(dims[0], depth, block, block, dims[2], dims[3])
                                  : SHAPE(dims[0], block, block, depth, dims[2], dims[3]));
    Shape order = is_depth_first ? SHAPE(0, 1, 4, 2, 5, 3) : SHAPE(0, 3, 4, 1, 5, 2);
    x = ir_transpose(b, x, order.dims);
    give(b, results, ir_reshape(b, x, SHAPE(dims[0], depth, dims[2] * block, dims[3] * block)));
}

static void space_to_depth_decompose(Builder *b, const Node *node, Values *results)
{
    Value *x = operand(node, 0);
    require_rank(x, 4);
    const int64_t *dims = shape_of(x)->dims;
    int64_t block = attr_size(node, "blocksize");
    if (dims[2] % block != 0 || dims[3] % block != 0)
        refuse_shape(x, "it does not divide into blocks of %" PRId64, block);
    int64_t height = dims[2] / block;
    int64_t width = dims[3] / block;
    x = ir_reshape(b, x, SHAPE(dims[0], dims[1], height, block, width, block));
    x = ir_transpose(b, x, SHAPE(0, 3, 5, 1, 2, 4).dims);
    give(b, results, ir_reshape(b, x, SHAPE(dims[0], dims[1] * block * block, height, width)));
}

#define DATA_ALONE .slots = SLOTS({"data", DTYPES_ALL})
#define DATA_AND(list, flags) .slots = SLOTS({"data", DTYPES_ALL}, {list, DTYPES_INDEX, flags})

const OpDef onnx_shape_ops[] = {
    {ONNX_OP("Shape", shape_decompose, "The sizes of the axes from `start` to `end`: a constant."),
     .example = "T[2,3] -> int64[2]", DATA_ALONE,
     .attrs = ATTR_SPECS(INT_ATTR("start", 0), {"end", ATTR_INT})},
    {ONNX_OP("Size", size_decompose, "The number of elements: a constant."),
     .example = "T[2,3] -> int64[]", DATA_ALONE},
    {ONNX_OP("Reshape", reshape_decompose, "As `reshape`, but 0 copies a size unless `allowzero`."),
     .example = "T[2,4], int64[3]=[0,2,-1] -> T[2,2,2]", DATA_AND("shape", SLOT_SETTING),
     .attrs = ATTR_SPECS(INT_ATTR("allowzero", 0))},
    {ONNX_OP("Flatten", flatten_decompose, "A matrix, whose rows are the axes before `axis`."),
     .example = "T[2,2,2] -> T[2,4]", DATA_ALONE, .attrs = ATTR_SPECS(INT_ATTR("axis", 1))},
    {ONNX_OP("Squeeze", squeeze_decompose, "As `squeeze`."),
     .example = "T[1,3,1], int64[1]=[0] -> T[3,1]", DATA_AND("axes", SLOT_OPTIONAL_SETTING)},
    {ONNX_OP("Unsqueeze", unsqueeze_decompose, "As `unsqueeze`."),
     .example = "T[3], int64[2]=[0,-1] -> T[1,3,1]", DATA_AND("axes", SLOT_SETTING)},
    {ONNX_OP("Transpose", transpose_decompose, "As `transpose`."),
     .example = "T[1,2,3] {\"perm\": [2, 0, 1]} -> T[3,1,2]", DATA_ALONE,
     .attrs = ATTR_SPECS({"perm", ATTR_INTS})},
    {ONNX_OP("Expand", expand_decompose, "As `expand`."),
     .example = "T[2,1], int64[2]=[1,3] -> T[2,3]", DATA_AND("shape", SLOT_SETTING)},
    {ONNX_OP("Tile", tile_decompose, "Repeats the whole tensor along each axis."),
     .example = "T[1,2], int64[2]=[2,2] -> T[2,4]", DATA_AND("repeats", SLOT_SETTING)},
    {ONNX_OP("DepthToSpace", depth_to_space_decompose, "Spreads channels over square blocks."),
     .example = "T[1,4,1,2] {\"blocksize\": 2} -> T[1,1,2,4]", DATA_ALONE,
     .attrs =
         ATTR_SPECS({"blocksize", ATTR_INT, ATTR_REQUIRED}, CHOICE_ATTR("mode", "DCR", "CRD"))},
    {ONNX_OP("SpaceToDepth", space_to_depth_decompose, "Gathers square blocks into channels."),
     .example = "T[1,1,2,4] {\"blocksize\": 2} -> T[1,4,1,2]", DATA_ALONE,
     .attrs = ATTR_SPECS({"blocksize", ATTR_INT, ATTR_REQUIRED})},
    {0},
};

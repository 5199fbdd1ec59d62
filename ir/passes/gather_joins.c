/* Padding a tensor with its own elements takes a concat for each axis, and each copies it all. Two
 * such concats, along neighbouring axes, become one gather. Its indices are the same two concats
 * of the positions within those axes.
 *
 * This comes after layout, which can move a transpose past a concat but not past a gather. */
#include "ir/ops/rules.h"
#include "ir/passes/passes.h"
#include "ir/passes/rewrite.h"

enum {
    /* Below these, making the indices costs more than the pass that it saves. */
    FEWEST_ELEMENTS = 1 << 15,
    FEWEST_ELEMENTS_AN_INDEX = 16
};

static int joined_axis(const Node *concat)
{
    return attr_axis(concat, "axis", node_result(concat));
}

static bool is_view_along(const Value *view, Primitive primitive, int axis)
{
    if (value_primitive(view) != primitive)
        return false;
    Shape shape = *shape_of(operand(view->producer, 0));
    shape.dims[axis] = dim_of(view, axis);
    if (!shape_equal(&shape, shape_of(view)))
        return false;
    for (int other = 0; primitive == PRIM_SLICE && other < shape.rank; other++) {
        if (other != axis && node_attr(view->producer, "step")->integers[other] != 1)
            return false;
    }
    return true;
}

/* A part of a concat: `source`, perhaps sliced and then perhaps repeated along the joined axis. */
typedef struct Part {
    Value *source;
    const Node *slice;
} Part;

static Part part_of(Value *value, int axis)
{
    if (is_view_along(value, PRIM_EXPAND, axis))
        value = operand(value->producer, 0);
    if (is_view_along(value, PRIM_SLICE, axis))
        return (Part){operand(value->producer, 0), value->producer};
    return (Part){value};
}

/* The tensor that `value` is a concat of parts of, if there is just one. */
static Value *sole_source(const Value *value)
{
    if (value_primitive(value) != PRIM_CONCAT)
        return NULL;
    int axis = joined_axis(value->producer);
    Value *source = part_of(operand(value->producer, 0), axis).source;
    FOR_EACH (part, value->producer->in) {
        if (part_of(part, axis).source != source)
            return NULL;
    }
    return source;
}

/* Does to a matrix what `concat` does to the two axes of its source that start at `first`. */
static Value *join_likewise(Builder *b, const Node *concat, Value *matrix, int first)
{
    int axis = joined_axis(concat);
    Values parts = {0};
    FOR_EACH (value, concat->in) {
        const Node *slice = part_of(value, axis).slice;
        Value *part = matrix;
        if (slice)
            part = ir_slice_axis(b, matrix, axis - first, node_attr(slice, "start")->integers[axis],
                                 dim_of(node_result(slice), axis),
                                 node_attr(slice, "step")->integers[axis]);
        give(b, &parts, ir_expand(b, part, shape_from(shape_of(value)->dims + first, 2)));
    }
    return ir_concat(b, parts, axis - first);
}

static Value *gather_once(Builder *b, Value *x, const Node *inner, const Node *outer, int first)
{
    const Shape *shape = shape_of(x);
    Value *positions = ir_iota(b, DTYPE_INT32, shape_from(shape->dims + first, 2));
    Value *indices = join_likewise(b, outer, join_likewise(b, inner, positions, first), first);
    Shape table = SHAPE(shape_count_between(shape, 0, first), count_of(positions),
                        shape_count_between(shape, first + 2, shape->rank));
    Value *taken =
        ir_take(b, ir_reshape(b, x, table), ir_reshape(b, indices, SHAPE(1, count_of(indices), 1)));
    return ir_reshape(b, taken, *shape_of(node_result(outer)));
}

static bool gather_joins(Builder *b, Node *node, Values *results, void *has_changed)
{
    const Value *inner = node->op->primitive == PRIM_CONCAT ? sole_source(node_result(node)) : NULL;
    Value *x = inner ? sole_source(inner) : NULL;
    if (!x || count_of(x) < FEWEST_ELEMENTS || count_of(node_result(node)) < FEWEST_ELEMENTS)
        return false;
    int inner_axis = joined_axis(inner->producer);
    int first = inner_axis < joined_axis(node) ? inner_axis : joined_axis(node);
    if (inner_axis + joined_axis(node) != 2 * first + 1)
        return false;
    int64_t positions = dim_of(x, first) * dim_of(x, first + 1);
    if (positions > INT32_MAX || count_of(x) / positions < FEWEST_ELEMENTS_AN_INDEX)
        return false;
    give(b, results, gather_once(b, x, inner->producer, node, first));
    *(bool *)has_changed = true;
    return true;
}

void pass_gather_joins(Module *module)
{
    if (!module->has_built[PRIM_CONCAT])
        return;
    bool has_changed = false;
    rewrite_region(module, &module->main, gather_joins, &has_changed);
    if (has_changed)
        pass_dce(module);
}

/* Assignment, block markers, and the primitives that hold regions. Lowering turns each block into
 * one of those, so a marker has a shape rule and nothing more. */
#include "ir/ops/control.h"

#include <inttypes.h>

#include "ir/core/ir.h"
#include "ir/ops/families.h"
#include "ir/ops/regions.h"
#include "ir/ops/registry.h"
#include "ir/ops/rules.h"

void require_same_type(const Value *value, const Value *model, const char *owner)
{
    if (type_equal(value->type, model->type))
        return;
    bail(dtype_of(value) == dtype_of(model) ? STATUS_SHAPE_MISMATCH : STATUS_DTYPE_MISMATCH,
         "%s is %s, but %s of %s is %s", value_label(value), type_text(value->type).text,
         value_label(model), owner, type_text(model->type).text);
}

void require_same_types(Values values, Values models, const char *owner)
{
    if (values.count != models.count)
        bail(STATUS_BAD_SIGNATURE, "got %d tensors, but %s has %d", values.count, owner,
             models.count);
    for (int i = 0; i < values.count; i++)
        require_same_type(values.items[i], models.items[i], owner);
}

void require_condition(const Value *condition)
{
    if (count_of(condition) != 1)
        refuse_shape(condition, "a condition must have one element");
}

void require_count(const Node *node, const char *name)
{
    if (attr_int(node, name) < 0)
        bail(STATUS_INVALID, "\"%s\" is %" PRId64 ", but cannot be negative", name,
             attr_int(node, name));
}

void add_results_like(Builder *b, Node *node, Values models)
{
    FOR_EACH (model, models)
        node_add_result(b, node, model->type);
}

static void infer_like_each_operand(Builder *b, Node *node)
{
    add_results_like(b, node, node->in);
}

static void give_each_operand(Builder *b, const Node *node, Values *results)
{
    values_append(b->arena, results, node->in);
}

static void gradient_to_each_operand(Builder *b, const Node *node, Gradient *g)
{
    (void)b;
    for (int i = 0; i < node->in.count; i++)
        g->dx[i] = g->dy[i];
}

static void assign_attach(Builder *b, Graph *graph, Node *node)
{
    (void)graph;
    PUSH(b->arena, &node->writes, 0);
}

static void assign_infer(Builder *b, Node *node)
{
    (void)b;
    require_same_shape(operand(node, 0), operand(node, 1));
}

static void assign_decompose(Builder *b, const Node *node, Values *results)
{
    give(b, results, operand(node, 1));
}

static void open_block(Builder *b, Graph *graph, Node *node)
{
    (void)b;
    graph_open_block(graph, node);
}

static bool is_inside(const Graph *graph, const char *marker)
{
    const Node *opener = graph_block_opener(graph);
    return opener && opener->op == op_named(marker);
}

/* Returns the marker that opened the block. */
static const Node *close_block(Graph *graph, const char *marker)
{
    const Node *opener = graph_block_opener(graph);
    if (!opener)
        bail(STATUS_INVALID, "no block is open: it needs a %s before it", marker);
    if (!is_inside(graph, marker))
        bail(STATUS_INVALID, "it ends a %s, but the open block is a %s", marker, opener->op->name);
    graph_close_block(graph);
    return opener;
}

static void end_for_attach(Builder *b, Graph *graph, Node *node)
{
    (void)b;
    require_count(node, "trip_count");
    require_same_types(node->in, close_block(graph, "start_for_loop")->out, "start_for_loop");
}

static void start_if_infer(Builder *b, Node *node)
{
    (void)b;
    require_condition(operand(node, 0));
}

static void start_else_attach(Builder *b, Graph *graph, Node *node)
{
    close_block(graph, "start_if_block");
    open_block(b, graph, node);
}

/* A block that only writes outer names needs no else. */
static void end_if_attach(Builder *b, Graph *graph, Node *node)
{
    (void)b;
    if (node->operand_count == 0 && is_inside(graph, "start_if_block"))
        graph_close_block(graph);
    else
        require_same_types(node->in, close_block(graph, "start_else_block")->in,
                           "start_else_block");
}

static void infer_like_region_outputs(Builder *b, Node *node)
{
    add_results_like(b, node, node->regions[0]->outputs);
}

const OpDef control_ops[] = {
    {.name = "assign",
     .doc =
         "Gives target a new value. Later reads see it, and a variable keeps it for the next step.",
     .example = "T[2,3], T[2,3] ->",
     .slots = SLOTS({"target", DTYPES_ALL}, {"value", DTYPES_ALL}),
     .infer = assign_infer,
     .decompose = assign_decompose,
     .attach = assign_attach},
    {.name = "pass_through",
     .doc = "Returns its inputs, and adds no step.",
     .example = "T[2,3], T[4] -> T[2,3], T[4]",
     .slots = SLOTS(ANY_TENSORS_SLOT("ts")),
     .infer = infer_like_each_operand,
     .decompose = give_each_operand},
    {.name = "start_for_loop",
     .doc = "Opens a loop that carries these values, and returns them as its body sees them.",
     .example = "T[2,3] -> T[2,3]",
     .slots = SLOTS(ANY_TENSORS_SLOT("initial")),
     .flags = OP_OPENS_BLOCK,
     .infer = infer_like_each_operand,
     .attach = open_block},
    {.name = "end_for_loop",
     .doc = "Closes a loop of `trip_count` passes with the next carried values, and returns the "
            "last ones.",
     .example = "T[2,3] {\"trip_count\": 4} -> T[2,3]",
     .slots = SLOTS(ANY_TENSORS_SLOT("next")),
     .attrs = ATTR_SPECS({"trip_count", ATTR_INT, ATTR_REQUIRED}),
     .flags = OP_CLOSES_BLOCK,
     .infer = infer_like_each_operand,
     .attach = end_for_attach},
    {.name = "start_if_block",
     .doc = "Opens a block that runs if cond is true.",
     .example = "bool[] ->",
     .slots = SLOTS({"cond", DTYPES_BOOL}),
     .flags = OP_OPENS_BLOCK,
     .infer = start_if_infer,
     .attach = open_block},
    {.name = "start_else_block",
     .doc = "Closes an if block with its results, and opens the block that runs otherwise.",
     .example = "T[2,3] ->",
     .slots = SLOTS(ANY_TENSORS_SLOT("results")),
     .flags = OP_CLOSES_BLOCK | OP_OPENS_BLOCK,
     .infer = infer_nothing,
     .attach = start_else_attach},
    {.name = "end_if_block",
     .doc = "Closes an else block with its results, and returns those of the block that ran.",
     .example = "T[2,3] -> T[2,3]",
     .slots = SLOTS(ANY_TENSORS_SLOT("results")),
     .flags = OP_CLOSES_BLOCK,
     .infer = infer_like_each_operand,
     .attach = end_if_attach},
    {.name = "prim.loop",
     .doc = "Runs its region `repeat_count` times.",
     .slots = SLOTS(ANY_TENSORS_SLOT("operands")),
     .attrs = ATTR_SPECS({"repeat_count", ATTR_INT, ATTR_REQUIRED}),
     .flags = OP_INTERNAL,
     .primitive = PRIM_LOOP,
     .infer = infer_like_region_outputs},
    {.name = "prim.branch",
     .doc = "Runs one of its two regions.",
     .slots = SLOTS({"cond", DTYPES_BOOL}, ANY_TENSORS_SLOT("captured")),
     .flags = OP_INTERNAL,
     .primitive = PRIM_BRANCH,
     .infer = infer_like_region_outputs},
    {.name = "prim.barrier",
     .doc = "Returns its operands, once all of them are ready.",
     .slots = SLOTS(ANY_TENSORS_SLOT("ts")),
     .flags = OP_INTERNAL,
     .primitive = PRIM_BARRIER,
     .infer = infer_like_each_operand,
     .gradient = gradient_to_each_operand},
    {0},
};

/* Ops that hand tensors to the host: printing, watching, and calls into plugins. */
#include "ir/ops/families.h"
#include "ir/ops/registry.h"
#include "ir/ops/rules.h"

static void emit_print(Builder *b, Value *x, const char *title)
{
    builder_add(
        b, node_new(b, op_of_primitive(PRIM_PRINT), VALUES(x), ATTRS(WITH_TEXT("title", title))));
}

static const char *print_title(Builder *b, const Node *node)
{
    if (attr_given(node, "title"))
        return attr_text(node, "title");
    const Node *source = node->origin && node->origin->op == node->op ? node->origin : node;
    return arena_format(b->arena, "print_%s", value_label(operand(source, 0)));
}

static void print_tensor_decompose(Builder *b, const Node *node, Values *results)
{
    if (attr_int(node, "print_self"))
        emit_print(b, operand(node, 0), print_title(b, node));
    give(b, results, operand(node, 0));
}

static void print_tensor_gradient(Builder *b, const Node *node, Gradient *g)
{
    if (attr_int(node, "print_gradient"))
        emit_print(b, g->dy[0], arena_format(b->arena, "%s_gradient", print_title(b, node)));
    g->dx[0] = g->dy[0];
}

static void call_cpu_infer(Builder *b, Node *node)
{
    const Attr *results = node_attr(node, "results");
    for (int i = 0; i < results->count; i++)
        node_add_result(b, node, &results->types[i]);
}

const OpDef host_ops[] = {
    {.name = "prim.print",
     .doc = "Hands a tensor to the run's prints.",
     .slots = ONE_SLOT(DTYPES_ALL),
     .attrs = ATTR_SPECS({"title", ATTR_TEXT, ATTR_REQUIRED}),
     .flags = OP_INTERNAL | OP_EFFECT,
     .primitive = PRIM_PRINT,
     .infer = infer_nothing},
    {.name = "prim.watch",
     .doc = "Fails the run on NaN, and on request on infinity.",
     .slots = ONE_SLOT(DTYPES_ALL),
     .attrs = ATTR_SPECS({"tensor", ATTR_TEXT, ATTR_REQUIRED}, BOOL_ATTR("finite", false)),
     .flags = OP_INTERNAL | OP_EFFECT,
     .primitive = PRIM_WATCH,
     .infer = infer_nothing},
    {.name = "print_tensor",
     .doc = "Returns t, and adds it to the run's prints, its gradient too on request.",
     .example = "T[2,3] {\"title\": \"activations\"} -> T[2,3]",
     .slots = ONE_SLOT(DTYPES_ALL),
     .attrs = ATTR_SPECS({"title", ATTR_TEXT}, BOOL_ATTR("print_self", true),
                         BOOL_ATTR("print_gradient", false)),
     .flags = OP_EFFECT,
     .infer = infer_like_operand,
     .decompose = print_tensor_decompose,
     .gradient = print_tensor_gradient},
    {.name = "call_cpu_op",
     .doc = "Calls the function `id` of a plugin that the operator loaded, which fills `results`.",
     .example = "float32[4] {\"id\": \"sort\", \"results\": [{\"dtype\": \"float32\", \"shape\": "
                "[4]}]} -> float32[4]",
     .slots = SLOTS({"ts", DTYPES_ALL, SLOT_VARIADIC | SLOT_OPTIONAL | SLOT_OWN_DTYPE}),
     .attrs = ATTR_SPECS({"id", ATTR_TEXT, ATTR_REQUIRED}, {"results", ATTR_TYPES, ATTR_REQUIRED}),
     .flags = OP_EFFECT,
     .primitive = PRIM_CALL_CPU,
     .infer = call_cpu_infer},
    {0},
};

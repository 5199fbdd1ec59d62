/* A user's indices are checked and wrapped in a step of their own, which stores them. Where they
 * are many and one take is their only reader, it can do both as it goes. */
#include "ir/ops/emit.h"
#include "ir/ops/rules.h"
#include "ir/passes/passes.h"
#include "ir/passes/rewrite.h"

enum {
    FEWEST_INDICES = 1 << 16
};

typedef struct Search {
    const int *uses;
    const Node **checks; /* By the id of a take's result: the check that it takes over. */
    bool *is_taken_over; /* By the id of a check's result. */
} Search;

static const Node *made_by(const Search *s, const Value *value, Primitive primitive, int uses)
{
    return value_primitive(value) == primitive && s->uses[value->id] == uses ? value->producer
                                                                             : NULL;
}

static bool is_with_number(const Node *node, const Value *x, double number)
{
    return node && node_operand(node, 0) == x && uniform_number(node_operand(node, 1)) == number;
}

/* Given select(x < 0, x + length, x), returns x. */
static const Value *unwrapped(const Search *s, const Value *indices, int64_t length)
{
    const Node *select = made_by(s, indices, PRIM_SELECT, 1);
    if (!select)
        return NULL;
    const Value *x = node_operand(select, 2);
    bool wraps =
        is_with_number(made_by(s, node_operand(select, 0), PRIM_LESS, 1), x, 0) &&
        is_with_number(made_by(s, node_operand(select, 1), PRIM_ADD, 1), x, (double)length);
    return wraps && s->uses[x->id] == 3 && count_of(x) == count_of(indices) ? x : NULL;
}

static const Node *check_behind(const Search *s, const Node *take)
{
    int64_t length = dim_of(node_operand(take, 0), 1);
    const Value *x = node_operand(take, 1);
    if (count_of(node_result(take)) == 0)
        return NULL;
    while (made_by(s, x, PRIM_RESHAPE, 1))
        x = node_operand(x->producer, 0);
    x = unwrapped(s, x, length);
    if (!x)
        return NULL;
    const Node *check = value_primitive(x) == PRIM_CONVERT
                            ? made_by(s, node_operand(x->producer, 0), PRIM_CHECK_RANGE, 1)
                            : made_by(s, x, PRIM_CHECK_RANGE, 3);
    bool is_its_own = check && check->origin == take->origin &&
                      dtype_in(dtype_of(node_result(check)), DTYPES_INDEX) &&
                      attr_int(check, "low") == -length && attr_int(check, "high") == length - 1;
    return is_its_own ? check : NULL;
}

static bool move_check(Builder *b, Node *node, Values *results, void *context)
{
    const Search *s = context;
    Primitive primitive = node->op->primitive;
    if (primitive == PRIM_CHECK_RANGE && s->is_taken_over[node_result(node)->id]) {
        give(b, results, node->in.items[0]);
        return true;
    }
    const Node *check = primitive == PRIM_TAKE ? s->checks[node_result(node)->id] : NULL;
    if (!check)
        return false;
    Value *indices = ir_reshape(b, check->in.items[0], *shape_of(node->in.items[1]));
    give(b, results,
         ir_primitive(b, PRIM_TAKE, VALUES(node->in.items[0], indices),
                      ATTRS(WITH_TEXT("what", attr_text(check, "what")))));
    return true;
}

static bool takes_many(const Node *node)
{
    return node->op->primitive == PRIM_TAKE && count_of(node_operand(node, 1)) >= FEWEST_INDICES;
}

void pass_checked_takes(Module *module)
{
    Search s = {0};
    bool has_found = false;
    FOR_EACH_NODE (node, module->main.nodes) {
        if (!takes_many(node))
            continue;
        if (!s.uses)
            s = (Search){count_uses(module),
                         NEW_ARRAY(module->arena, const Node *, module->value_count),
                         NEW_ARRAY(module->arena, bool, module->value_count)};
        const Node *check = s.checks[node_result(node)->id] = check_behind(&s, node);
        if (check)
            has_found = s.is_taken_over[node_result(check)->id] = true;
    }
    if (!has_found)
        return;
    rewrite_region(module, &module->main, move_check, &s);
    pass_dce(module);
}

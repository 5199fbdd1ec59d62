/* A gradient uses the values that the forward ops read, so it can be taken any time after its
 * loss. What else a grad op asks for matters only through declared names that had been
 * written by then. */
#include "ir/ops/training/merge_grads.h"

#include "ir/core/ir.h"
#include "ir/core/value_map.h"
#include "ir/ops/regions.h"
#include "ir/ops/registry.h"

typedef struct Leader {
    Node merged;
    int place; /* Among the graph's ops. */
} Leader;

/* Places among the graph's ops. */
typedef struct Writes {
    int first;
    int last;
} Writes;

typedef struct Merger {
    Arena *arena;
    Nodes kept;
    Map leaders; /* From a loss to the grad op that later ones may join. */
    Map writes;  /* From a name to its Writes so far. */
} Merger;

static void note_write(Merger *m, const Value *name, int place)
{
    map_remove(&m->leaders, &name->id, sizeof name->id);
    Writes *writes = value_map_get(&m->writes, name);
    if (!writes) {
        writes = NEW(m->arena, Writes);
        writes->first = place;
        value_map_put(m->arena, &m->writes, name, writes);
    }
    writes->last = place;
}

/* An op's result must be at `place` what it is now. A declared name must be as declared. */
static bool could_be_asked_for_at(const Merger *m, const Value *name, int place)
{
    const Writes *writes = value_map_get(&m->writes, name);
    if (name->kind == VALUE_RESULT)
        return name->symbol->producer < place && (!writes || writes->last < place);
    return !writes || writes->first >= place;
}

static bool could_stand_at(const Merger *m, const Node *op, int place)
{
    for (int i = 1; i < op->in.count; i++) {
        if (!could_be_asked_for_at(m, op->in.items[i], place))
            return false;
    }
    return true;
}

static void add_grad(Merger *m, Node *op, int place)
{
    const Value *loss = op->in.items[0];
    Leader *leader = value_map_get(&m->leaders, loss);
    if (leader && could_stand_at(m, op, leader->place)) {
        values_append(m->arena, &leader->merged.in, values_part(op->in, 1, op->in.count - 1));
        values_append(m->arena, &leader->merged.out, op->out);
        leader->merged.operand_count = leader->merged.in.count;
        return;
    }
    if (could_stand_at(m, op, place)) {
        leader = NEW(m->arena, Leader);
        *leader = (Leader){*op, place};
        op = &leader->merged;
        op->in.capacity = op->out.capacity = 0; /* So that the lists are copied when they grow. */
        value_map_put(m->arena, &m->leaders, loss, leader);
    }
    PUSH(m->arena, &m->kept, op);
}

Nodes merge_grad_ops(Arena *arena, Nodes ops)
{
    const OpDef *grad = op_named("grad");
    int grad_count = 0;
    FOR_EACH (op, ops)
        grad_count += op->op == grad;
    if (grad_count < 2)
        return ops;

    Merger m = {arena};
    for (int place = 0; place < ops.count; place++) {
        Node *op = ops.items[place];
        if (op->op == grad) {
            add_grad(&m, op, place);
            continue;
        }
        PUSH(arena, &m.kept, op);
        if (op->op->flags & (OP_OPENS_BLOCK | OP_CLOSES_BLOCK))
            m.leaders = (Map){0};
        if (op->is_twin)
            note_write(&m, op->in.items[0], place);
        FOR_EACH (written, op->writes)
            note_write(&m, op->in.items[written], place);
    }
    return m.kept;
}

/* Replaces the composite ops that stayed whole for their gradient rules. Only primitives remain. */
#include "ir/passes/passes.h"
#include "ir/passes/rewrite.h"

static bool decompose(Builder *b, Node *node, Values *results, void *context)
{
    (void)context;
    if (node->op->primitive != PRIM_NONE)
        return false;
    node->op->decompose(b, node, results);
    return true;
}

void pass_decompose(Module *module)
{
    rewrite_region(module, &module->main, decompose, NULL);
}

/* The gradient of a graph, as a new subgraph. */
#ifndef GRAPHKILN_IR_OPS_TRAINING_GRADIENT_GRAPH_H
#define GRAPHKILN_IR_OPS_TRAINING_GRADIENT_GRAPH_H

#include "ir/core/ir.h"

/* Its inputs, and then its variables. */
Values forward_arguments(Arena *arena, const Graph *forward);

/* Adds a graph that takes a gradient for each of `provided`, which are outputs of `forward`, and
 * then forward_arguments(). It returns the gradient for each of `required`, which are among those.
 * A list whose `items` is NULL is filled in with all that are floats, and a NULL `name` is made
 * from the forward graph's. Unless `forward` is frozen, a copy of it is added first for the new
 * graph to refer to. It may bail, and belongs inside ir_change(). */
Graph *graph_autodiff(Graph *forward, const char *name, Values *provided, Values *required);

#endif

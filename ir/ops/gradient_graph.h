/* The gradient of a subgraph, as another subgraph. */
#ifndef GRAPHKILN_IR_OPS_GRADIENT_GRAPH_H
#define GRAPHKILN_IR_OPS_GRADIENT_GRAPH_H

#include "ir/core/ir.h"

/* Adds a graph that takes a gradient for each of `provided`, which are outputs of `forward`, and
 * then every input of `forward`. It returns the gradient for each of `required`, which are inputs
 * of `forward`. A list whose `items` is NULL is filled in with all that are floats, and a NULL
 * `name` is made from the forward graph's. It may bail, and belongs inside ir_change(). */
Graph *graph_autodiff(Graph *forward, const char *name, Values *provided, Values *required);

#endif

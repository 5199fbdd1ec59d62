/* A graph in Graphviz's DOT language. */
#ifndef GRAPHKILN_IR_FORMATS_DOT_H
#define GRAPHKILN_IR_FORMATS_DOT_H

#include "ir/core/ir.h"
#include "ir/formats/writer.h"

enum {
    DOT_READABLE_DEPTH = -1 /* The deepest that leaves few enough boxes to read. */
};

/* Name scopes more than `depth` deep are drawn as one box each: 0 draws "a/b/y" inside the box
 * "a". A box's `id` is "tensor:<id>" or "scope:<path>". Finishes the writer. */
Status graph_write_dot(Writer *writer, const Graph *graph, int depth, Error *error);

#endif

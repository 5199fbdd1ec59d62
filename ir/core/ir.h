/* An Ir: named graphs as their author wrote them, checked op by op. The compiler only reads it. */
#ifndef GRAPHKILN_IR_CORE_IR_H
#define GRAPHKILN_IR_CORE_IR_H

#include "ir/core/builder.h"
#include "ir/core/map.h"

typedef struct Ir Ir;

struct Graph {
    const char *name;
    Ir *ir;
    Values inputs;
    Values variables; /* Only in the main graph. */
    Values constants; /* The named ones. A literal is a constant with no name, in no list. */
    Nodes ops;        /* In the order in which they take effect, block markers included. */
    Values outputs;   /* Each stands for what its name holds after the last op. */
    Map names;        /* From a tensor's name to its Value. */
};

struct Ir {
    Options options;
    Graph *main;
    VEC(Graph *) graphs; /* The main graph, then subgraphs in order of creation. */
};

#endif

/* Seeded random programs whose right answer does not depend on how they are compiled.
 *
 * Most tensors hold small whole numbers, NaN, infinities and zeros of both signs. Sums of those are
 * exact in any order and with fused multiply-adds, so results must agree to the bit. What comes of
 * a rounded function carries a bound on its error, and is only read by ops that keep it small. */
#ifndef GRAPHKILN_TESTS_SUPPORT_RANDOM_GRAPH_H
#define GRAPHKILN_TESTS_SUPPORT_RANDOM_GRAPH_H

#include "tests/support/run.h"

typedef struct Observed {
    const char *name;
    double tolerance;
} Observed;

typedef struct RandomGraph {
    const char *text;  /* In shorthand. */
    NamedTensors data; /* For its inputs and variables. */
    VEC(Observed) outputs;
    VEC(const char *) variables;
} RandomGraph;

/* With gradients, its floats are float64 and finite. */
RandomGraph random_graph(Arena *arena, unsigned seed, int op_count, bool takes_gradients);

#endif

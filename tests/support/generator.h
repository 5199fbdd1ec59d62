/* What random_graph.c builds with: seeded choices, and the names that a program has so far. */
#ifndef GRAPHKILN_TESTS_SUPPORT_GENERATOR_H
#define GRAPHKILN_TESTS_SUPPORT_GENERATOR_H

#include "tests/support/random_graph.h"

enum {
    MOST_ELEMENTS = 12000,
    FIRST_BOUND = 4, /* Of the data. */
    TAME_BOUND = 32, /* Sums of products of such numbers are exact in float32. */
};

/* A name in the program, and what is certain of its finite values. */
typedef struct Name {
    const char *text;
    Type type;
    double bound;
    double error;
    bool has_loose_zeros; /* Their signs depend on the order of a sum. */
    ValueKind kind;
    int depth; /* Of the block that made it. */
    bool is_read;
} Name;

typedef struct Generator {
    Arena *arena;
    unsigned short state[3];
    Writer text;
    RandomGraph graph;
    VEC(Name *) visible;
    bool takes_gradients;
    int name_count;
    int depth;
} Generator;

#define ANY_OF(g, T, ...) ((T[]){__VA_ARGS__}[below(g, COUNT_OF(((T[]){__VA_ARGS__})))])
#define ANY_WORD(g, ...) ANY_OF(g, const char *, __VA_ARGS__)

int64_t below(Generator *g, int64_t limit);
bool one_in(Generator *g, int odds);
bool is_float(const Name *x);
DType any_dtype(Generator *g);

/* A size that keeps `others` times it within the limit. */
int64_t any_size(Generator *g, int64_t others);

Shape any_shape(Generator *g);
Name *add_name(Generator *g, Name model);

/* Writes an op whose result is like `model`. */
Name *write_op(Generator *g, Name model, const char *format, ...) PRINTF_LIKE(3);

const char *use(Name *x);
Name *new_input(Generator *g, Type type, int64_t low, int64_t high);

/* A variable's bound must hold for whatever it is assigned. */
Name *new_source(Generator *g, Type type);

/* Mostly a recent one, so that chains grow. */
Name *any_name(Generator *g);

Name *any_exact(Generator *g);
Name *exact_of_type(Generator *g, Type type);

/* One that broadcasts to x. */
Name *partner_of(Generator *g, const Name *x);

/* Integers wrap, so they need no bound. */
Name *tame(Generator *g, Name *x);

Name joined(const Name *x, const Name *y, double bound);

#endif

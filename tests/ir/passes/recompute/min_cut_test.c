#include "ir/passes/recompute/min_cut.h"

#include <math.h>
#include <stdlib.h>

#include "tests/support/suite.h"

enum {
    VERTICES = 9
};

/* Bit v of `sink_side` is vertex v. */
static double price_of(double capacity[VERTICES][VERTICES], unsigned sink_side)
{
    double price = 0;
    for (int from = 0; from < VERTICES; from++) {
        for (int to = 0; to < VERTICES; to++)
            price += !(sink_side >> from & 1) && (sink_side >> to & 1) ? capacity[from][to] : 0;
    }
    return price;
}

static unsigned find_cut(double capacity[VERTICES][VERTICES])
{
    Arena arena = {0};
    Network network = network_new(&arena);
    while (network.first_arc.count < VERTICES)
        network_add_vertex(&network);
    for (int arc = 0; arc < VERTICES * VERTICES; arc++)
        network_add_arc(&network, arc / VERTICES, arc % VERTICES,
                        capacity[arc / VERTICES][arc % VERTICES]);
    const bool *is_sink_side = network_cut(&network);
    unsigned cut = 0;
    for (int vertex = 0; vertex < VERTICES; vertex++)
        cut |= (unsigned)is_sink_side[vertex] << vertex;
    arena_free(&arena);
    return cut;
}

START_TEST(no_cut_is_cheaper_than_the_one_found)
{
    unsigned seed = 1;
    for (int round = 0; round < 200; round++) {
        double capacity[VERTICES][VERTICES];
        for (int from = 0; from < VERTICES; from++) {
            for (int to = 0; to < VERTICES; to++) {
                int draw = rand_r(&seed) % 30;
                capacity[from][to] =
                    draw == 0 && from != NETWORK_SOURCE ? INFINITY : fmax(0, draw - 18);
            }
        }
        double least = INFINITY;
        for (unsigned others = 0; others < 1U << (VERTICES - 2); others++)
            least = fmin(least, price_of(capacity, others << 2 | 1U << NETWORK_SINK));
        ck_assert_double_eq(price_of(capacity, find_cut(capacity)), least);
    }
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, no_cut_is_cheaper_than_the_one_found);
}

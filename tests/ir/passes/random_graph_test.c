/* Optimization and the instruction set never change a result.
 *
 * GRAPHKILN_TEST_SEEDS=first:end runs other seeds, and prints the program if it is only one. */
#include <stdio.h>
#include <stdlib.h>

#include "tests/support/random_graph.h"
#include "tests/support/shorthand.h"
#include "tests/support/suite.h"

enum {
    SEED_COUNT = 480,
    MOST_OPS = 30
};

static bool shows_program;

/* The second step starts from the variables that the first one left. */
static Model *run_twice(const RandomGraph *graph, Setup setup)
{
    Model *model = model_compile(shorthand("%s", graph->text), &setup);
    model_run_tensors(model, graph->data, &(RunOptions){.steps = 2});
    return model;
}

static void assert_agrees(const RandomGraph *graph, Model *reference, Setup setup)
{
    Model *model = run_twice(graph, setup);
    FOR_EACH (output, graph->outputs)
        assert_tensors_close(model_output(model, output.name), model_output(reference, output.name),
                             output.tolerance);
    FOR_EACH (name, graph->variables)
        assert_tensors_close(model_variable(model, name), model_variable(reference, name), 0);
    model_free(model);
}

START_TEST(every_way_to_compile_agrees)
{
    Arena arena = {0};
    RandomGraph graph =
        random_graph(&arena, (unsigned)_i, 1 + _i % MOST_OPS, _i / MOST_OPS % 4 == 3);
    if (shows_program)
        fprintf(stderr, "%s\n%s\n", graph.text, shorthand("%s", graph.text));

    Model *reference = run_twice(&graph, (Setup){"{'optimize': false}", 1, true, ISA_BASELINE});
    for (Isa isa = ISA_BASELINE; isa <= isa_best(); isa++)
        assert_agrees(&graph, reference, (Setup){NULL, isa == isa_best() ? 2 : 1, true, isa});
    const char *pass = optional_pass_names[_i % OPTIONAL_PASS_COUNT];
    assert_agrees(&graph, reference,
                  (Setup){arena_format(&arena, "{'disable_passes': ['%s']}", pass)});
    model_free(reference);
    arena_free(&arena);
}

void add_tests(TCase *tests)
{
    char *range = getenv("GRAPHKILN_TEST_SEEDS");
    int first = range ? (int)strtol(range, &range, 10) : 0;
    int end = range ? first + 1 : SEED_COUNT;
    if (range && *range == ':')
        end = (int)strtol(range + 1, NULL, 10);
    shows_program = end == first + 1;
    tcase_add_loop_test(tests, every_way_to_compile_agrees, first, end);
}

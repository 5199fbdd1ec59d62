/* A gather of many indices checks and wraps them itself, as the separate check would. */
#include <stdio.h>

#include "ir/driver/artifact.h"
#include "tests/support/shorthand.h"
#include "tests/support/suite.h"

enum {
    ROWS = 5,
    COUNT = 70001,
    LONGEST_INDEX_TEXT = 24
};

static const struct {
    const char *dtype;
    int width;
    const char *table; /* Row r holds r. */
} cases[] = {
    {"int32", 1, "[0, 1, 2, 3, 4]"},
    {"int64", 1, "[0, 1, 2, 3, 4]"},
    {"int64", 2, "[0, 0, 1, 1, 2, 2, 3, 3, 4, 4]"},
    {"int32", 8,
     "[0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 1, 1, 2, 2, 2, 2, 2, 2, 2, 2,"
     " 3, 3, 3, 3, 3, 3, 3, 3, 4, 4, 4, 4, 4, 4, 4, 4]"},
};

static Model *compile_gather(Arena *arena, int which)
{
    const char *document = arena_format(
        arena,
        "{'inputs': [{'name': 't', 'dtype': 'int32', 'shape': [%d, %d]},"
        "{'name': 'i', 'dtype': '%s', 'shape': [%d]}],"
        "'ops': [{'op': 'gather', 'inputs': ['t', 'i'], 'outputs': ['y']}], 'outputs': ['y']}",
        ROWS, cases[which].width, cases[which].dtype, COUNT);
    return model_compile(document, &(Setup){.threads = 2});
}

/* The indices go round from -ROWS to ROWS - 1, but for the last two. */
static const char *inputs_ending_in(Arena *arena, int which, const char *last_two)
{
    char *indices = NEW_ARRAY(arena, char, COUNT *LONGEST_INDEX_TEXT);
    char *end = indices;
    for (int k = 0; k < COUNT - 2; k++)
        end += snprintf(end, LONGEST_INDEX_TEXT, "%d,", k % (2 * ROWS) - ROWS);
    return arena_format(arena, "{'t': %s, 'i': [%s %s]}", cases[which].table, indices, last_two);
}

START_TEST(negative_indices_count_from_the_end)
{
    Arena arena = {0};
    Model *model = compile_gather(&arena, _i);
    ck_assert_int_eq(artifact_plan(model->artifact)->main.steps.count, 1);
    model_run(model, inputs_ending_in(&arena, _i, "-1, 0"), NULL);
    Tensor y = model_output(model, "y");
    int wrong = 0;
    for (int at = 0; at < COUNT * cases[_i].width; at++)
        wrong += tensor_at(y, at) != at / cases[_i].width % ROWS;
    ck_assert_int_eq(wrong, 0);
    model_free(model);
    arena_free(&arena);
}

START_TEST(the_first_stray_index_fails_the_run)
{
    Arena arena = {0};
    Model *model = compile_gather(&arena, _i);
    assert_run_fails(model, inputs_ending_in(&arena, _i, "-6, 5"), NULL, STATUS_RUN_FAILED,
                     "gather (y): index -6 is outside [-5, 4]");
    assert_run_fails(model, inputs_ending_in(&arena, _i, "0, 5"), NULL, STATUS_RUN_FAILED,
                     "gather (y): index 5 is outside [-5, 4]");
    model_free(model);
    arena_free(&arena);
}

START_TEST(so_it_does_in_a_chain)
{
    Arena arena = {0};
    int widest = COUNT_OF(cases) - 1;
    Model *model = model_compile(shorthand("input t int32[%d,%d]; input i int32[%d];"
                                           "g = gather t i; y = max g {'axis': 1}; return y",
                                           ROWS, cases[widest].width, COUNT),
                                 &(Setup){.threads = 2});
    ck_assert_int_eq(step_chain_length(artifact_plan(model->artifact)->main.steps.items[0]), 2);
    assert_run_fails(model, inputs_ending_in(&arena, widest, "-6, 5"), NULL, STATUS_RUN_FAILED,
                     "gather (g): index -6 is outside [-5, 4]");
    model_run(model, inputs_ending_in(&arena, widest, "-1, 0"), NULL);
    ck_assert_double_eq(tensor_at(model_output(model, "y"), COUNT - 2), ROWS - 1);
    model_free(model);
    arena_free(&arena);
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, negative_indices_count_from_the_end, 0, COUNT_OF(cases));
    tcase_add_loop_test(tests, the_first_stray_index_fails_the_run, 0, COUNT_OF(cases));
    tcase_add_test(tests, so_it_does_in_a_chain);
}

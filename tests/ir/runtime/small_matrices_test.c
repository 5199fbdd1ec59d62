/* Tensors whose last two axes are short, so that tiles go across them or take many in a row. */
#include "tests/support/suite.h"
#include "tests/support/trial.h"

static const int64_t shapes[][4] = {
    {70, 3, 2, 49}, {3, 101, 3, 32}, {33, 5, 8, 2},   {2, 150, 9, 3},
    {90, 2, 33, 2}, {5, 41, 17, 17}, {11, 13, 40, 7}, {2, 3, 4, 1100},
};

static const int64_t permutations[][4] = {{0, 1, 3, 2}, {0, 2, 1, 3}, {1, 3, 0, 2}, {2, 0, 3, 1},
                                          {3, 1, 2, 0}, {3, 2, 1, 0}, {2, 3, 0, 1}};

static const DType dtypes[] = {DTYPE_FLOAT32, DTYPE_FLOAT64, DTYPE_INT32, DTYPE_BFLOAT16};

START_TEST(any_order_of_axes_is_written)
{
    Trial trial = {DTYPE_FLOAT32};
    Plain x = trial_input(&trial, "x", shape_from(shapes[_i], 4));
    for (int64_t at = 0; at < shape_count(&x.shape); at++)
        x.at[at] = (double)at;
    for (int i = 0; i < COUNT_OF(permutations); i++) {
        const int64_t *order = permutations[i];
        trial.program = arena_format(&trial.arena,
                                     "y = transpose x {'permutation': [%d, %d, %d, %d]}; return y",
                                     (int)order[0], (int)order[1], (int)order[2], (int)order[3]);
        assert_trial(&trial, "y", plain_permute(&trial.arena, x, order));
    }
    trial_free(&trial);
}

START_TEST(a_middle_axis_is_reduced_and_spread_again)
{
    Trial trial = {dtypes[_i / COUNT_OF(shapes)]};
    Arena *arena = &trial.arena;
    Plain x = trial_input(&trial, "x", shape_from(shapes[_i % COUNT_OF(shapes)], 4));
    trial.program = "m = min x {'axis': 2, 'keepdims': true}; d = sub x m;"
                    "s = sum d {'axis': 2, 'keepdims': true}; return d s";
    Plain raised = plain_map(arena, plain_subtract, x, plain_reduce(arena, plain_minimum, x, 2));
    assert_trial(&trial, "d", raised);
    assert_trial(&trial, "s", plain_reduce(arena, plain_add, raised, 2));
    trial_free(&trial);
}

/* The lanes past a row's end are zero, which would be the maximum. */
START_TEST(short_rows_are_folded_without_their_padding)
{
    Trial trial = {DTYPE_FLOAT32};
    Plain x = trial_input(&trial, "x", SHAPE(3, 43, _i));
    for (int64_t at = 0; at < shape_count(&x.shape); at++)
        x.at[at] = (double)(-1 - at * 7 % 101);
    trial.program = "y = max x {'axis': 1, 'keepdims': true}; return y";
    assert_trial(&trial, "y", plain_reduce(&trial.arena, plain_maximum, x, 1));
    trial_free(&trial);
}

START_TEST(negative_zeros_add_up_to_zero)
{
    Trial trial = {DTYPE_FLOAT32};
    Plain x = trial_input(&trial, "x", SHAPE(_i, 2, 2));
    for (int64_t at = 0; at < shape_count(&x.shape); at++)
        x.at[at] = -0.0;
    trial.program = "s = sum x {'axis': 1}; r = div 1 s; y = min r; return y";
    Model *model = trial_run(&trial, &(Setup){.threads = 1});
    assert_output(model, "y", "\"Infinity\"", 0);
    model_free(model);
    trial_free(&trial);
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, any_order_of_axes_is_written, 0, COUNT_OF(shapes));
    tcase_add_loop_test(tests, a_middle_axis_is_reduced_and_spread_again, 0,
                        COUNT_OF(shapes) * COUNT_OF(dtypes));
    tcase_add_loop_test(tests, short_rows_are_folded_without_their_padding, 2, 18);
    tcase_add_loop_test(tests, negative_zeros_add_up_to_zero, 63, 65);
}

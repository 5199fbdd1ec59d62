/* Products whose factors are converted on their way to the kernel, in every layout. */
#include "tests/support/suite.h"
#include "tests/support/trial.h"

/* Batches, rows, depth and columns. Depths are odd and even, and some span several slabs. */
static const int64_t sizes[][4] = {
    {1, 13, 8, 70},    {3, 29, 9, 33}, {1, 37, 2100, 70}, {1, 19, 1031, 150}, {2, 1, 64, 17},
    {1, 70, 131, 301}, {1, 50, 66, 1}, {1, 5, 7, 40},     {1, 301, 77, 530},
};
static const DType dtypes[] = {DTYPE_BFLOAT16, DTYPE_FLOAT16};

enum {
    LAYOUTS = 4
};

static bool has_matrix_unit;

bool wrapped_answer(void) __asm__("__wrap_dnn_has_matrix_unit");

bool wrapped_answer(void)
{
    return has_matrix_unit;
}

static void assert_product(DType dtype, int number)
{
    const int64_t *size = sizes[number / LAYOUTS];
    Trial trial = {dtype};
    Plain a = trial_factor(&trial, "a", SHAPE(size[0], size[1], size[2]), number & 1);
    Plain b = trial_factor(&trial, "b", SHAPE(size[0], size[2], size[3]), number & 2);
    trial.program = "p = matmul a b; return p";
    assert_trial(&trial, "p", plain_matmul(&trial.arena, a, b));
    trial_free(&trial);
}

START_TEST(each_layout_matches_plain_loops)
{
    has_matrix_unit = false;
    for (int i = 0; i < COUNT_OF(dtypes); i++)
        assert_product(dtypes[i], _i);
}

/* Without such a unit, oneDNN makes the same blocks by other means. */
START_TEST(so_do_the_blocks_for_a_matrix_unit)
{
    has_matrix_unit = true;
    assert_product(DTYPE_BFLOAT16, _i);
}

static Plain every_other(Arena *arena, Plain x)
{
    Plain taken = plain_zeros(arena, SHAPE(1, x.shape.dims[1], x.shape.dims[2] / 2));
    for (int64_t i = 0; i < shape_count(&taken.shape); i++)
        taken.at[i] = x.at[2 * i];
    return taken;
}

START_TEST(factors_with_gaps_match_plain_loops)
{
    Trial trial = {dtypes[_i]};
    Plain a = every_other(&trial.arena, trial_input(&trial, "x", SHAPE(1, 21, 2 * 35)));
    Plain b = every_other(&trial.arena, trial_input(&trial, "y", SHAPE(1, 35, 2 * 70)));
    trial.program = "a = slice x {'start': 0, 'step': 2, 'axis': 2};"
                    "b = slice y {'start': 0, 'step': 2, 'axis': 2}; p = matmul a b; return p";
    assert_trial(&trial, "p", plain_matmul(&trial.arena, a, b));
    trial_free(&trial);
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, each_layout_matches_plain_loops, 0, LAYOUTS * COUNT_OF(sizes));
    tcase_add_loop_test(tests, so_do_the_blocks_for_a_matrix_unit, 0, LAYOUTS * COUNT_OF(sizes));
    tcase_add_loop_test(tests, factors_with_gaps_match_plain_loops, 0, COUNT_OF(dtypes));
}

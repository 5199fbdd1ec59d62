/* Running sums down rows of every width up to a vector's. */
#include "tests/support/suite.h"
#include "tests/support/trial.h"

enum {
    LENGTH = 37,
    WIDEST = 9
};

static const DType dtypes[] = {DTYPE_FLOAT32, DTYPE_FLOAT64, DTYPE_INT32, DTYPE_INT64};

START_TEST(each_column_has_its_own_running_sum)
{
    int64_t width = _i % WIDEST + 1;
    Trial trial = {dtypes[_i / WIDEST], 0, "y = cumsum x {'dim': 1}; return y"};
    Plain x = trial_input(&trial, "x", SHAPE(3, LENGTH, width));
    Plain y = plain_zeros(&trial.arena, x.shape);
    for (int64_t at = 0; at < shape_count(&x.shape); at++)
        y.at[at] = x.at[at] + (at / width % LENGTH > 0 ? y.at[at - width] : 0);
    assert_trial(&trial, "y", y);
    trial_free(&trial);
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, each_column_has_its_own_running_sum, 0, COUNT_OF(dtypes) * WIDEST);
}

/* Steps large enough to be blocked and shared among threads, against plain loops. */
#include <math.h>

#include "tests/support/suite.h"
#include "tests/support/trial.h"

typedef struct Product {
    int64_t batches, rows, depth, columns;
    bool is_x_transposed, is_y_transposed;
} Product;

static const Product products[] = {
    {1, 37, 2100, 70},
    {1, 1100, 1030, 9},
    {1, 13, 40, 1500},
    {1, 3, 700, 650},
    {1, 1, 900, 333},
    {1, 1, 900, 333, false, true},
    {1, 2, 301, 3700},
    {1, 15, 1100, 259, true, true},
    {1, 999, 300, 2},
    {1, 999, 300, 2, true, true},
    {1, 777, 300, 1},
    {1, 777, 300, 1, true},
    {7, 50, 26, 50, false, true},
    {2, 131, 257, 93, true, true},
    {1, 9, 70000, 5},
    {1, 21, 5003, 3, true},
    {1, 33, 4111, 18, false, true},
    {3, 2501, 3, 5},
    {1, 2501, 11, 3, true},
    {5, 3, 131, 37, false, true},
    {3, 41, 70, 2, false, true},
};

/* Each is stored, and fused with each kind of reduction. */
START_TEST(blocked_products_match_plain_loops)
{
    const Product *p = &products[_i];
    Trial trial = {DTYPE_FLOAT32};
    Arena *arena = &trial.arena;
    Plain a = trial_factor(&trial, "a", SHAPE(p->batches, p->rows, p->depth), p->is_x_transposed);
    Plain b =
        trial_factor(&trial, "b", SHAPE(p->batches, p->depth, p->columns), p->is_y_transposed);
    Plain product = plain_matmul(arena, a, b);
    trial.program = "p = matmul a b; return p";
    assert_trial(&trial, "p", product);

    trial.program = "p = matmul a b; r = relu p; z = sum r {'axis': 1, 'keepdims': true}; return z";
    assert_trial(&trial, "z", plain_reduce(arena, plain_add, plain_relu(arena, product), 1));

    trial.program =
        "p = matmul a b; m = max p {'axis': 2, 'keepdims': true}; z = sub p m; return z";
    Plain largest = plain_reduce(arena, plain_maximum, product, 2);
    assert_trial(&trial, "z", plain_map(arena, plain_subtract, product, largest));
    trial_free(&trial);
}

/* [outer, length, inner]: long, prime, short, tall and tiny. */
static const int64_t cubes[][3] = {
    {1, 262144, 1}, {2, 100003, 1}, {3, 50257, 1}, {40001, 3, 1}, {1, 40001, 3},
    {1, 5, 40001},  {1, 5, 1000},   {5, 301, 67},  {9001, 4, 2},  {3001, 3, 11},
};

static double power_plus(double x, double y)
{
    return exp2(x + 2) + y;
}

START_TEST(shared_reductions_match_plain_loops)
{
    Trial trial = {DTYPE_FLOAT32};
    Plain x = trial_input(&trial, "x", shape_from(cubes[_i], 3));
    Plain y = trial_input(&trial, "y", SHAPE(cubes[_i][2]));
    trial.program = "e = add x 2; p = pow 2 e; r = round p; terms = add r y;"
                    "sums = sum terms {'axis': 1, 'keepdims': true}; return terms sums";
    Plain terms = plain_map(&trial.arena, power_plus, x, y);
    assert_trial(&trial, "terms", terms);
    assert_trial(&trial, "sums", plain_reduce(&trial.arena, plain_add, terms, 1));
    trial_free(&trial);
}

/* The tile takes its rows from the axis along which the result lies. */
START_TEST(reduced_rows_may_be_written_across)
{
    Trial trial = {DTYPE_FLOAT32};
    Arena *arena = &trial.arena;
    Plain x = trial_input(&trial, "x", SHAPE(45, 7, 131));
    trial.program = "s = sum x {'axis': 2, 'keepdims': true}; d = sub x s;"
                    "y = transpose d {'permutation': [2, 1, 0]}; return y s";
    Plain sums = plain_reduce(arena, plain_add, x, 2);
    assert_trial(&trial, "s", sums);
    Plain centered = plain_map(arena, plain_subtract, x, sums);
    assert_trial(&trial, "y", plain_permute(arena, centered, (int64_t[]){2, 1, 0}));
    trial_free(&trial);
}

START_TEST(narrow_extremes_are_found_in_every_part)
{
    enum {
        ROWS = 16,
        COLUMNS = 1024
    };
    Trial trial = {DTYPE_FLOAT32};
    Plain x = trial_input(&trial, "x", SHAPE(ROWS, COLUMNS));
    for (int64_t row = 0; row < ROWS; row++)
        x.at[row * COLUMNS + row * 67] = (double)(row + 3);
    trial.program = "n = cast x {'data_type': 'int8'}; rows = max n {'axis': 1}; all = max n;"
                    "return rows all";
    Model *model = trial_run(&trial, &(Setup){.threads = 3});
    assert_output(model, "rows", "[3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18]", 0);
    assert_output(model, "all", "18", 0);
    model_free(model);
    trial_free(&trial);
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, blocked_products_match_plain_loops, 0, COUNT_OF(products));
    tcase_add_loop_test(tests, shared_reductions_match_plain_loops, 0, COUNT_OF(cubes));
    tcase_add_test(tests, reduced_rows_may_be_written_across);
    tcase_add_test(tests, narrow_extremes_are_found_in_every_part);
}

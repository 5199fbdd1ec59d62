/* Steps large enough to be blocked and shared among threads, against plain loops in float64.
 * The data are small whole numbers, so every order of summing gives the same answer. */
#include <math.h>
#include <stdlib.h>

#include "tests/support/run.h"
#include "tests/support/suite.h"

static float *whole_numbers(Arena *arena, int64_t count, unsigned seed)
{
    float *numbers = NEW_ARRAY(arena, float, count);
    for (int64_t i = 0; i < count; i++)
        numbers[i] = (float)(rand_r(&seed) % 5 - 2);
    return numbers;
}

static NamedTensor input(Arena *arena, const char *name, Shape shape, unsigned seed)
{
    return (NamedTensor){name,
                         {{DTYPE_FLOAT32, shape}, whole_numbers(arena, shape_count(&shape), seed)}};
}

/* Runs `ops` on the inputs x and y, with one thread and up for each instruction set. */
static Model *run_ops(Arena *arena, NamedTensor *inputs, const char *ops, const char *outputs,
                      Isa isa)
{
    const char *document =
        arena_format(arena,
                     "{'inputs': [{'name': 'x', 'dtype': 'float32', 'shape': %s}, {'name': 'y', "
                     "'dtype': 'float32', 'shape': %s}], 'ops': [%s], 'outputs': [%s]}",
                     shape_text(&inputs[0].tensor.type.shape).text,
                     shape_text(&inputs[1].tensor.type.shape).text, ops, outputs);
    Model *model =
        model_compile(document, &(Setup){.threads = 3 - (int)isa % 2, .has_isa = true, .isa = isa});
    model_run_tensors(model, (NamedTensors){inputs, 2}, NULL);
    return model;
}

static void assert_elements(const Model *model, const char *name, const double *expected)
{
    Tensor actual = model_output(model, name);
    for (int64_t i = 0; i < shape_count(&actual.type.shape); i++) {
        if (tensor_at(actual, i) != expected[i])
            ck_abort_msg("%s[%ld] is %g, not %g", name, i, tensor_at(actual, i), expected[i]);
    }
}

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
};

static double *multiply(Arena *arena, const Product *p, const float *x, const float *y)
{
    double *product = NEW_ARRAY(arena, double, p->batches * p->rows * p->columns);
    double *out = product;
    for (int64_t b = 0; b < p->batches; b++, x += p->rows * p->depth, y += p->depth * p->columns) {
        for (int64_t i = 0; i < p->rows * p->columns; i++, out++) {
            int64_t m = i / p->columns;
            int64_t n = i % p->columns;
            for (int64_t k = 0; k < p->depth; k++)
                *out += x[p->is_x_transposed ? k * p->rows + m : m * p->depth + k] *
                        y[p->is_y_transposed ? n * p->depth + k : k * p->columns + n];
        }
    }
    return product;
}

/* What follows the product, so that it is stored, or fused with each kind of reduction. */
static const char *const epilogues[] = {
    "{'op': 'identity', 'inputs': ['p'], 'outputs': ['z']}",
    "{'op': 'relu', 'inputs': ['p'], 'outputs': ['r']}, {'op': 'sum', 'inputs': ['r'], 'outputs': "
    "['z'], 'attrs': {'axis': 1}}",
    "{'op': 'max', 'inputs': ['p'], 'outputs': ['m'], 'attrs': {'axis': 2, 'keepdims': true}}, "
    "{'op': 'sub', 'inputs': ['p', 'm'], 'outputs': ['z']}",
};

static double *apply_epilogue(Arena *arena, int which, const Product *p, double *product)
{
    double *result = NEW_ARRAY(arena, double, p->batches * p->rows * p->columns);
    for (int64_t row = 0; row < p->batches * p->rows; row++) {
        const double *values = product + row * p->columns;
        double largest = -INFINITY;
        for (int64_t n = 0; n < p->columns; n++)
            largest = fmax(largest, values[n]);
        for (int64_t n = 0; n < p->columns; n++) {
            if (which == 1)
                result[row / p->rows * p->columns + n] += fmax(values[n], 0);
            else
                result[row * p->columns + n] = values[n] - largest;
        }
    }
    return which == 0 ? product : result;
}

START_TEST(blocked_products_match_plain_loops)
{
    const Product *p = &products[_i];
    Arena arena = {0};
    NamedTensor inputs[] = {
        input(&arena, "x",
              p->is_x_transposed ? SHAPE(p->batches, p->depth, p->rows)
                                 : SHAPE(p->batches, p->rows, p->depth),
              1),
        input(&arena, "y",
              p->is_y_transposed ? SHAPE(p->batches, p->columns, p->depth)
                                 : SHAPE(p->batches, p->depth, p->columns),
              2),
    };
    double *product = multiply(&arena, p, inputs[0].tensor.bytes, inputs[1].tensor.bytes);
    for (int which = 0; which < COUNT_OF(epilogues); which++) {
        const char *ops = arena_format(
            &arena,
            "{'op': 'transpose', 'inputs': ['x'], 'outputs': ['a'], 'attrs': {'permutation': %s}},"
            "{'op': 'transpose', 'inputs': ['y'], 'outputs': ['b'], 'attrs': {'permutation': %s}},"
            "{'op': 'matmul', 'inputs': ['a', 'b'], 'outputs': ['p']}, %s",
            p->is_x_transposed ? "[0, 2, 1]" : "[0, 1, 2]",
            p->is_y_transposed ? "[0, 2, 1]" : "[0, 1, 2]", epilogues[which]);
        const double *expected = apply_epilogue(&arena, which, p, product);
        for (Isa isa = 0; isa <= isa_best(); isa++) {
            Model *model = run_ops(&arena, inputs, ops, "'z'", isa);
            assert_elements(model, "z", expected);
            model_free(model);
        }
    }
    arena_free(&arena);
}

/* [outer, length, inner]: long, prime, short and tall. */
static const int64_t cubes[][3] = {
    {1, 262144, 1}, {2, 100003, 1}, {3, 50257, 1}, {40001, 3, 1},
    {1, 40001, 3},  {1, 5, 40001},  {1, 5, 1000},  {5, 301, 67},
};

START_TEST(shared_reductions_match_plain_loops)
{
    Shape shape = shape_from(cubes[_i], 3);
    int64_t inner = shape.dims[2];
    Arena arena = {0};
    NamedTensor inputs[] = {input(&arena, "x", shape, 3), input(&arena, "y", SHAPE(inner), 4)};
    double *terms = NEW_ARRAY(&arena, double, shape_count(&shape));
    double *sums = NEW_ARRAY(&arena, double, shape.dims[0] * inner);
    for (int64_t i = 0; i < shape_count(&shape); i++) {
        terms[i] =
            exp2(tensor_at(inputs[0].tensor, i) + 2) + tensor_at(inputs[1].tensor, i % inner);
        sums[i / (shape.dims[1] * inner) * inner + i % inner] += terms[i];
    }
    const char *ops =
        "{'op': 'add', 'inputs': ['x', 2], 'outputs': ['e']}, {'op': 'pow', 'inputs': [2, 'e'], "
        "'outputs': ['p']},"
        "{'op': 'round', 'inputs': ['p'], 'outputs': ['r']}, {'op': 'add', 'inputs': ['r', 'y'], "
        "'outputs': ['terms']},"
        "{'op': 'sum', 'inputs': ['terms'], 'outputs': ['sums'], 'attrs': {'axis': 1}}";
    for (Isa isa = 0; isa <= isa_best(); isa++) {
        Model *model = run_ops(&arena, inputs, ops, "'terms', 'sums'", isa);
        assert_elements(model, "terms", terms);
        assert_elements(model, "sums", sums);
        model_free(model);
    }
    arena_free(&arena);
}

START_TEST(narrow_extremes_are_found_in_every_part)
{
    enum {
        ROWS = 16,
        COLUMNS = 1024
    };
    static float x[ROWS][COLUMNS];
    for (int row = 0; row < ROWS; row++)
        x[row][row * 67] = (float)(row + 1);
    Arena arena = {0};
    NamedTensor inputs[] = {{"x", {{DTYPE_FLOAT32, SHAPE(ROWS, COLUMNS)}, x}},
                            input(&arena, "y", SHAPE(1), 0)};
    Model *model =
        run_ops(&arena, inputs,
                "{'op': 'cast', 'inputs': ['x'], 'outputs': ['n'], 'attrs': {'data_type': 'int8'}},"
                "{'op': 'max', 'inputs': ['n'], 'outputs': ['rows'], 'attrs': {'axis': 1}},"
                "{'op': 'max', 'inputs': ['n'], 'outputs': ['all']}",
                "'rows', 'all'", isa_best());
    assert_output(model, "rows", "[1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16]", 0);
    assert_output(model, "all", "16", 0);
    model_free(model);
    arena_free(&arena);
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, blocked_products_match_plain_loops, 0, COUNT_OF(products));
    tcase_add_loop_test(tests, shared_reductions_match_plain_loops, 0, COUNT_OF(cubes));
    tcase_add_test(tests, narrow_extremes_are_found_in_every_part);
}

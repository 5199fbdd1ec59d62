/* Ops that return their operand, and what else they do. */
#include <string.h>

#include "tests/support/shorthand.h"
#include "tests/support/suite.h"

static const struct {
    const char *attrs;
    const char *prints;
} styles[] = {
    {"", "['print_x: float32[7] [0.125, 1.0, 2.0, NaN, 4.0, 5.0, 1234.5]']"},
    {"'print_self': false, 'print_gradient': true, 'title': 'of', 'digits': 1",
     "['of_gradient: float32[7] [1, 1, 1, 1, 1, 1, 1]']"},
    {"'summarise_threshold': 6, 'edge_items': 1, 'digits': 2, 'float_format': 'scientific'",
     "['print_x: float32[7] [1.25e-01, ..., 1.23e+03]']"},
    {"'separator': ' ', 'open_bracket': '(', 'close_bracket': ')', 'max_line_width': 30",
     "['print_x: float32[7] (0.125 1.0\\n2.0 NaN 4.0 5.0 1234.5)']"},
};

START_TEST(a_print_follows_its_style)
{
    Arena arena = {0};
    Model *model = model_compile(
        arena_format(&arena,
                     "{'inputs': [{'name': 'x', 'dtype': 'float32', 'shape': [7]}],"
                     " 'ops': [{'op': 'print_tensor', 'inputs': ['x'], 'outputs': ['y'],"
                     "          'attrs': {%s}},"
                     "         {'op': 'sum', 'inputs': ['y'], 'outputs': ['loss']},"
                     "         {'op': 'grad', 'inputs': ['loss', 'x'], 'outputs': ['dx']}],"
                     " 'outputs': ['dx']}",
                     styles[_i].attrs),
        NULL);
    model_run(model, "{'x': [0.125, 1, 2, 'NaN', 4, 5, 1234.5]}", NULL);
    const char *reply = model_reply(model);
    ck_assert_msg(strstr(reply, requote(&arena, styles[_i].prints)), "got %s", reply);
    model_free(model);
    arena_free(&arena);
}

/* y is a [2,60,96] by [96,300] product, after `op`. Its sums are exact in any order. */
static Model *run_product(const char *op, const char *attrs)
{
    Arena arena = {0};
    Model *model = model_compile(
        arena_format(&arena,
                     "{'variables': [{'name': 'a', 'dtype': 'float32', 'shape': [2, 60, 96],"
                     "                'init': {'kind': 'normal', 'std': 4}},"
                     "               {'name': 'b', 'dtype': 'float32', 'shape': [96, 300],"
                     "                'init': {'kind': 'normal', 'std': 4}}],"
                     " 'ops': [{'op': 'round', 'inputs': ['a'], 'outputs': ['lhs']},"
                     "         {'op': 'round', 'inputs': ['b'], 'outputs': ['rhs']},"
                     "         {'op': 'matmul', 'inputs': ['lhs', 'rhs'], 'outputs': ['p']},"
                     "         {'op': '%s', 'inputs': ['p'], 'outputs': ['y'], 'attrs': {%s}}],"
                     " 'outputs': ['y']}",
                     op, attrs),
        NULL);
    model_run(model, NULL, NULL);
    arena_free(&arena);
    return model;
}

START_TEST(a_gradient_graph_does_not_print_again)
{
    Model *model = model_compile(
        shorthand(
            "graph f; input a float32[]; b = print_tensor a {'title': 'a'}; return b;"
            "input x float32[]; y = call x {'graph': 'f'};"
            "g = vjp x x {'graph': 'f', 'grads_provided': [0], 'grads_required': [0]}; return g"),
        NULL);
    model_run(model, "{'x': 2}", NULL);
    ck_assert_ptr_nonnull(strstr(model_reply(model), "\"prints\":[\"a: float32[] 2.0\"]"));
    model_free(model);
}

typedef struct Products {
    int count;
    int64_t workspace_bytes;
} Products;

/* The matmul steps of run_product(), once its result is seen to be the plain one. */
static Products products_after(const char *op, const char *attrs)
{
    Model *plain = run_product("identity", "");
    Model *tuned = run_product(op, attrs);
    assert_tensors_close(model_output(tuned, "y"), model_output(plain, "y"), 1e-9);
    Products products = {0};
    FOR_EACH (step, artifact_plan(tuned->artifact)->main.steps) {
        if (step->kind == STEP_MATMUL) {
            products.count++;
            products.workspace_bytes += step->workspace_bytes;
        }
    }
    model_free(plain);
    model_free(tuned);
    return products;
}

START_TEST(a_proportion_caps_the_workspace)
{
    int64_t usual = products_after("identity", "").workspace_bytes;
    int64_t less = products_after("set_available_memory", "'proportion': 0.1").workspace_bytes;
    int64_t least = products_after("set_available_memory", "'proportion': 1e-9").workspace_bytes;
    ck_assert_int_lt(less, usual);
    ck_assert_int_lt(least, less);
}

static const struct {
    const char *attrs;
    int parts;
} serializations[] = {
    {"'mode': 'none', 'factor': 7", 1},
    {"'mode': 'input_channels', 'factor': 4", 4},
    {"'mode': 'reducing_dim', 'factor': 3, 'keep_precision': true", 3},
    {"'mode': 'output_channels', 'factor': 5", 5},
};

START_TEST(serialization_splits_the_product)
{
    Products products = products_after("set_matmul_serialization", serializations[_i].attrs);
    ck_assert_int_eq(products.count, serializations[_i].parts);
}

/* Each part is past the largest float16, and they cancel. */
START_TEST(keep_precision_adds_the_parts_in_float32)
{
    Model *model = model_compile(
        "{'inputs': [{'name': 'a', 'dtype': 'float16', 'shape': [2]},"
        "            {'name': 'b', 'dtype': 'float16', 'shape': [2]}],"
        " 'ops': [{'op': 'matmul', 'inputs': ['a', 'b'], 'outputs': ['p']},"
        "         {'op': 'set_matmul_serialization', 'inputs': ['p'], 'outputs': ['y'],"
        "          'attrs': {'mode': 'reducing_dim', 'factor': 2, 'keep_precision': true}}],"
        " 'outputs': ['y']}",
        NULL);
    model_run(model, "{'a': [300, 300], 'b': [300, -299]}", NULL);
    assert_output(model, "y", "300", 0);
    model_free(model);
}

/* Each is y for p = [[1.5, 2.5]], which is then computed in two parts. */
static const struct {
    const char *ops;
    const char *y;
} around_serialization[] = {
    {"i = cast p {'data_type': 'int32'}; f = cast i {'data_type': 'float32'}; assign p f;"
     "y = set_matmul_serialization p {'mode': 'output_channels', 'factor': 2}",
     "[[1, 2]]"},
    {"s = set_matmul_serialization p {'mode': 'output_channels', 'factor': 2}; l = sumsquare s;"
     "y = grad l p",
     "[[3, 5]]"},
};

START_TEST(serialization_skips_nothing_after_the_product)
{
    Model *model = model_compile(
        shorthand("input a float32[1,1]; input b float32[1,2]; p = matmul a b; %s; return y",
                  around_serialization[_i].ops),
        NULL);
    model_run(model, "{'a': [[0.5]], 'b': [[3, 5]]}", NULL);
    assert_output(model, "y", around_serialization[_i].y, 0);
    model_free(model);
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_print_follows_its_style, 0, COUNT_OF(styles));
    tcase_add_test(tests, a_gradient_graph_does_not_print_again);
    tcase_add_test(tests, a_proportion_caps_the_workspace);
    tcase_add_loop_test(tests, serialization_splits_the_product, 0, COUNT_OF(serializations));
    tcase_add_loop_test(tests, serialization_skips_nothing_after_the_product, 0,
                        COUNT_OF(around_serialization));
    tcase_add_test(tests, keep_precision_adds_the_parts_in_float32);
}

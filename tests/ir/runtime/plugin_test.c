#include "ir/runtime/plugin.h"

#include "tests/support/shorthand.h"
#include "tests/support/suite.h"

/* Sums the rows of an int32 matrix, and refuses a negative element. */
static const char *sum_rows(const GraphkilnCall *call)
{
    const GraphkilnArray *matrix = &call->inputs[0];
    ck_assert_str_eq(matrix->dtype, "int32");
    ck_assert_int_eq(matrix->rank, 2);
    const int32_t *elements = matrix->data;
    int32_t *sums = call->results[0].data;
    for (size_t i = 0; i < matrix->count; i++) {
        if (elements[i] < 0)
            return "an element is negative";
        sums[i / (size_t)matrix->shape[1]] += elements[i];
    }
    return NULL;
}

static const GraphkilnFunction functions[] = {{"sum_rows", sum_rows}, {0}};
static const GraphkilnPlugin plugin = {GRAPHKILN_PLUGIN_VERSION, functions};

static const char CALLER[] =
    "{'inputs': [{'name': 'x', 'dtype': 'int32', 'shape': [2, 3]}],"
    " 'variables': [{'name': 'calls', 'dtype': 'int32', 'data': 0}],"
    " 'ops': [{'op': 'add_', 'inputs': ['calls', 1]},"
    "         {'op': 'transpose', 'inputs': ['x'], 'outputs': ['flipped']},"
    "         {'op': 'callCpuOp', 'inputs': ['flipped'], 'outputs': ['y'],"
    "          'attrs': {'id': 'sum_rows', 'results': [{'dtype': 'int32', 'shape': [3]}]}}],"
    " 'outputs': ['y']}";

static Error error;

START_TEST(calls_a_function)
{
    ck_assert_int_eq(plugin_add(&plugin, &error), STATUS_OK);
    Model *model = model_compile(CALLER, NULL);
    model_run(model, "{'x': [[1, 2, 3], [10, 20, 30]]}", &(RunOptions){2, .keeps_last = true});
    assert_output(model, "y", "[11, 22, 33]", 0);
    assert_run_fails(model, "{'x': [[1, 2, 3], [4, -5, 6]]}", NULL, STATUS_RUN_FAILED,
                     "\"sum_rows\": an element is negative");
    assert_tensor(model_variable(model, "calls"), "2", 0);
    model_free(model);
}
END_TEST

START_TEST(compiles_without_the_plugin_but_does_not_run)
{
    Model *model = model_compile(CALLER, NULL);
    assert_run_fails(model, "{'x': [[1, 2, 3], [4, 5, 6]]}", NULL, STATUS_UNSUPPORTED,
                     "no plugin has a function \"sum_rows\"");
    model_free(model);
}
END_TEST

static const char *scaling_loop(const char *repeatable)
{
    return shorthand(
        "input x float32[]; input m int32[1,2]; a = start_for_loop x;"
        "s = call_cpu_op m {'id': 'sum_rows', 'results': [{'dtype': 'int32', 'shape': []}], "
        "'repeatable': %s};"
        "k = cast s {'data_type': 'float32'}; b = mul a k; c = end_for_loop b {'trip_count': 2};"
        "y = grad c x; return y",
        repeatable);
}

START_TEST(a_gradient_calls_again_only_what_is_repeatable)
{
    ck_assert_int_eq(plugin_add(&plugin, &error), STATUS_OK);
    assert_compile_fails(scaling_loop("false"), STATUS_UNSUPPORTED, "call \"sum_rows\" twice");
    Model *model = model_compile(scaling_loop("true"), NULL);
    model_run(model, "{'x': 1, 'm': [[1, 2]]}", NULL);
    assert_output(model, "y", "9", 0);
    model_free(model);
}
END_TEST

START_TEST(refuses_a_bad_plugin)
{
    assert_error(plugin_add(&(GraphkilnPlugin){0, functions}, &error), &error, STATUS_UNSUPPORTED,
                 "version 0");
    ck_assert_int_eq(plugin_add(&plugin, &error), STATUS_OK);
    assert_error(plugin_add(&plugin, &error), &error, STATUS_DUPLICATE_NAME, "sum_rows");
    assert_error(plugin_load("absent.so", &error), &error, STATUS_NOT_FOUND, "absent.so");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, calls_a_function);
    tcase_add_test(tests, compiles_without_the_plugin_but_does_not_run);
    tcase_add_test(tests, a_gradient_calls_again_only_what_is_repeatable);
    tcase_add_test(tests, refuses_a_bad_plugin);
}

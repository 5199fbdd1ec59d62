/* What fuses and what must not, by the steps of the plan. random_graph_test.c checks the values. */
#include "tests/support/shorthand.h"
#include "tests/support/suite.h"

typedef struct Case {
    const char *graph;
    const char *steps;
    int64_t most_arena_bytes;
} Case;

static const Case cases[] = {
    /* Rows are reduced and used again in one pass. */
    {"input x float32[8,100]; input w float32[100]; n = layer_norm x w w; y = softmax n; return y",
     "tile", 0},
    /* Views cost no step. */
    {"input x float32[6,4]; t = transpose x; s = slice t {'start': 1, 'stop': 3}; e = exp s;"
     "y = reshape e {'shape': [12]}; return y",
     "tile", 0},
    /* A product takes its epilogue with it, and the sum down its columns. */
    {"input x float32[32,16]; input w float32[16,16]; input b float32[16];"
     "p = matmul x w; h = add p b; y = gelu h; s = sum y {'axis': 0}; return y s",
     "matmul", 0},
    /* Heads are merged as the product is stored. */
    {"input x float32[4,8,8]; p = matmul x x; t = transpose p {'permutation': [1, 0, 2]};"
     "y = reshape t {'shape': [8, 32]}; return y",
     "matmul", 0},
    /* A weight's gradient is never stored. */
    {"input x float32[8,64]; input dy float32[8,64]; variable w float32[64,64];"
     "t = transpose x; g = matmul t dy; d = mul g 0.1; n = sub w d; assign w n; return",
     "matmul", 0},
    /* Neither is an embedding's. */
    {"input i int32[4]; variable w float32[10000,8]; e = gather w i; l = sum e; g = grad l w;"
     "d = mul g 0.1; n = sub w d; assign w n; return",
     "tile tile scatter", 256},
    /* Each half of a rotary embedding is one step. */
    {"input x float32[8,32]; input c float32[32]; a = slice x {'stop': 16, 'axis': 1};"
     "b = slice x {'start': 16, 'axis': 1}; n = negate b; r = concat n a {'axis': 1};"
     "p = mul x c; q = mul r c; y = add p q; return y",
     "tile tile", 0},
    /* The gradients of disjoint slices are written once, with no zeros under them. */
    {"input x float32[8,4]; a = slice x {'stop': 4}; b = slice x {'start': 4}; p = mul a b;"
     "l = sum p; g = grad l x; return g",
     "tile tile", 0},
    /* What is summed over a short middle axis is not stored, however it is made. */
    {"input x float32[500,8,32]; p = mul x x; y = sum p {'axis': 1}; return y", "tile", 0},
    {"input x float16[500,8,32]; y = sum x {'axis': 1}; return y", "tile tile", 64000},
    /* Left alone: each element needs a finished column, a transposed result or a whole factor. */
    {"input x float32[8,16]; m = max x {'axis': 0}; y = sub x m; return y", "tile tile", 64},
    {"input x float32[4,4]; e = exp x; t = transpose e; y = add e t; return y", "tile tile", 64},
    {"input x float32[4,4]; e = exp x; y = matmul e x; return y", "tile matmul", 64},
    {"input x float32[16]; e = exp x; y = sin e; options {'optimize': false}; return y",
     "tile tile", 64},
};

START_TEST(graphs_take_the_expected_steps)
{
    Model *model = model_compile(shorthand("%s", cases[_i].graph), NULL);
    const Plan *plan = artifact_plan(model->artifact);
    const char *steps = "";
    FOR_EACH (step, plan->main.steps)
        steps = arena_format(&model->arena, "%s%s%s", steps, step_at ? " " : "",
                             step_kind_name(step->kind));
    ck_assert_str_eq(steps, cases[_i].steps);
    ck_assert_int_le(plan->arena_bytes, cases[_i].most_arena_bytes);
    model_free(model);
}

START_TEST(a_sparse_step_counts_repeated_rows_and_leaves_the_rest)
{
    Model *model = model_compile(
        shorthand("input i int32[3]; variable w float32[3,2] {'data': [[1, 2], [-0.0, 4], [5, 6]]};"
                  "e = gather w i; l = sum e; g = grad l w; d = mul g 0.5; n = sub w d; assign w "
                  "n; return"),
        NULL);
    model_run(model, "{'i': [2, 0, -1]}", NULL);
    assert_tensor(model_variable(model, "w"), "[[0.5, 1.5], [-0.0, 4], [4, 5]]", 0);
    model_free(model);
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, graphs_take_the_expected_steps, 0, COUNT_OF(cases));
    tcase_add_test(tests, a_sparse_step_counts_repeated_rows_and_leaves_the_rest);
}

#include "tests/support/shorthand.h"
#include "tests/support/suite.h"

/* Replica r has x = [r + 1, 10 (r + 1), -r]. */
static const char inputs[] = "{'x': [[1, 10, 0], [2, 20, -1], [3, 30, -2], [4, 40, -3]]}";

static const struct {
    const char *program;
    const char *expected;
} cases[] = {
    {"y = replicated_all_reduce x", "[[10,100,-6], [10,100,-6], [10,100,-6], [10,100,-6]]"},
    {"y = replicated_all_reduce x {'op': 'mean', 'group': {'stride': 2, 'group_size': 2}}",
     "[[2,20,-1], [3,30,-2], [2,20,-1], [3,30,-2]]"},
    {"y = replicated_all_reduce x {'op': 'mul', 'group': [1, 2]}",
     "[[2,200,0], [2,200,0], [12,1200,6], [12,1200,6]]"},
    {"y = replicated_all_reduce x {'op': 'min'}", "[[1,10,-3], [1,10,-3], [1,10,-3], [1,10,-3]]"},
    {"y = replicated_all_reduce x {'op': 'and', 'group': [1, 2]}",
     "[[1,1,0], [1,1,0], [1,1,1], [1,1,1]]"},
    {"y = replicated_all_reduce 5", "[20, 20, 20, 20]"},
    {"y = replicated_reduce_scatter x {'group': [1, 2]}", "[[3,30], [-1,0], [7,70], [-5,0]]"},
    {"y = replica_sharded_slice x", "[[1], [20], [-2], [0]]"},
    {"y = replicated_all_gather x {'group': [2, 2]}",
     "[[1,10,0,3,30,-2], [2,20,-1,4,40,-3], [1,10,0,3,30,-2], [2,20,-1,4,40,-3]]"},
    {"c = reshape x {'shape': [3, 1]}; y = replicated_all_gather c {'axis': 1, 'group': [1, 2]}",
     "[[[1,2],[10,20],[0,-1]], [[1,2],[10,20],[0,-1]], [[3,4],[30,40],[-2,-3]], "
     "[[3,4],[30,40],[-2,-3]]]"},
    /* A shard remembers the shape that it came from, through elementwise ops. */
    {"s = replica_sharded_slice x; d = mul s 2; y = replicated_all_gather d",
     "[[2,40,-4], [2,40,-4], [2,40,-4], [2,40,-4]]"},
    {"s = replica_sharded_slice x; z = init {'shape': [1]}; i = cast z {'data_type': 'int32'};"
     "d = sub i s; y = replicated_all_gather d",
     "[[-1,-20,2], [-1,-20,2], [-1,-20,2], [-1,-20,2]]"},
    {"z = init {'shape': [1], 'meta_shape': [1, 2]}; y = replicated_all_gather z {'group': [1, 2]}",
     "[[[0,0]], [[0,0]], [[0,0]], [[0,0]]]"},
    {"p = slice x {'stop': 2}; y = replicated_slice p {'group': [1, 2]}", "[1, 20, 3, 40]"},
    {"y = replica_index", "[0, 1, 2, 3]"},
};

START_TEST(four_replicas_give_their_values)
{
    Model *model =
        model_compile(shorthand("input x int32[3]; %s; options {'replication_factor': 4}; return y",
                                cases[_i].program),
                      NULL);
    model_run(model, inputs, NULL);
    assert_output(model, "y", cases[_i].expected, 0);
    model_free(model);
}

START_TEST(an_input_may_be_a_shard)
{
    Model *model = model_compile(
        shorthand("input x int32[2] {'meta_shape': [3, 1]}; y = replicated_all_gather x;"
                  "options {'replication_factor': 2}; return y"),
        NULL);
    model_run(model, "{'x': [[1, 2], [3, 0]]}", NULL);
    assert_output(model, "y", "[[[1], [2], [3]], [[1], [2], [3]]]", 0);
    model_free(model);
}

/* Replicas 0 and 1 share one copy of w, and 2 and 3 another. */
static Model *compile_with_shards(const char *ops)
{
    return model_compile(
        shorthand(
            "options {'replication_factor': 4}; input x float32[2]; variable n int32[] {'data': 0};"
            "variable w float32[2] {'init': {'kind': 'fill', 'value': 1}, 'replica_grouping': "
            "{'group_size': 2},"
            " 'location': {'replicated_tensor_sharding': 'On'}}; add_ n 1; %s; return n",
            ops),
        NULL);
}

static const char agreeing[] = "{'x': [[1, 2], [1, 2], [3, 4], [3, 4]]}";
static const char differing[] = "{'x': [[1, 2], [1, 2], [3, 4], [2, 5]]}";

static const struct {
    const char *ops;
    const char *agreed_w;
    const char *complaint;
} doubtful[] = {
    {"add_ w x", "[[2,3], [4,5]]",
     "w is sharded, but its new value differs between replicas 2 and 3"},
    {"s = replicated_all_reduce x {'group': [2, 2]}; assign w s", "[[4,6], [4,6]]",
     "its new value"},
    /* It takes a second pass for x to reach w. */
    {"a = start_for_loop w; assign w a; end_for_loop x {'trip_count': 2}", "[[1,2], [3,4]]",
     "its new value"},
    {"m = min x; c = greater m 2; start_if_block c; add_ w 1; end_if_block", "[[1,1], [2,2]]",
     "its new value"},
    {"r = min x; l = sum w; minimize l {'lr': {'tensor': 'r'}}", "[[0,0], [-2,-2]]",
     "its \"lr\" differs"},
};

START_TEST(members_must_assign_a_sharded_variable_alike)
{
    Model *model = compile_with_shards(doubtful[_i].ops);
    model_run(model, agreeing, NULL);
    assert_run_fails(model, differing, NULL, STATUS_RUN_FAILED, doubtful[_i].complaint);
    assert_tensor(model_variable(model, "w"), doubtful[_i].agreed_w, 0);
    assert_tensor(model_variable(model, "n"), "1", 0);
    model_free(model);
}

static const char *const beyond_doubt[] = {
    "s = replicated_all_reduce x; add_ w s",
    "p = mul w x; l = sum p; minimize l {'optimizer': 'lamb', 'max_grad_norm': 1, "
    "'accumulate_steps': 2}",
    "start_for_loop; p = mul w x; l = sum p; r = min x; minimize l {'lr': {'tensor': 'r'}, "
    "'momentum': 0.5};"
    "end_for_loop {'trip_count': 2}",
};

START_TEST(no_weight_is_compared_after_an_all_reduce)
{
    Model *model = compile_with_shards(beyond_doubt[_i]);
    FOR_EACH (step, artifact_plan(model->artifact)->main.steps)
        ck_assert(step->kind != STEP_AGREE || step->reads.items[0].dtype != DTYPE_FLOAT32);
    model_run(model, agreeing, NULL);
    model_free(model);
}

START_TEST(group_must_fit_the_replicas)
{
    assert_compile_fails(shorthand("input x float32[]; replicated_all_reduce x {'group': [1, 3]};"
                                   "options {'replication_factor': 2}"),
                         STATUS_INVALID, "does not fit 2 replicas");
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, four_replicas_give_their_values, 0, COUNT_OF(cases));
    tcase_add_test(tests, an_input_may_be_a_shard);
    tcase_add_loop_test(tests, members_must_assign_a_sharded_variable_alike, 0, COUNT_OF(doubtful));
    tcase_add_loop_test(tests, no_weight_is_compared_after_an_all_reduce, 0,
                        COUNT_OF(beyond_doubt));
    tcase_add_test(tests, group_must_fit_the_replicas);
}

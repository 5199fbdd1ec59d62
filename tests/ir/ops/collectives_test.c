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

START_TEST(group_must_fit_the_replicas)
{
    assert_compile_fails(shorthand("input x float32[]; replicated_all_reduce x {'group': [1, 3]};"
                                   "options {'replication_factor': 2}"),
                         STATUS_INVALID, "does not fit 2 replicas");
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, four_replicas_give_their_values, 0, COUNT_OF(cases));
    tcase_add_test(tests, group_must_fit_the_replicas);
}

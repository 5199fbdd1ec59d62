/* Steps worked by hand. The conformance tests follow PyTorch for longer. */
#include "tests/support/shorthand.h"
#include "tests/support/suite.h"

/* The gradient is x. */
#define LINEAR \
    "input x float64[2]; variable w float64[2] {'data': [3, 4]}; p = mul w x; loss = sum p;"

static const struct {
    const char *attrs;
    int steps;
    const char *expected;
} cases[] = {
    {"'lr': 0.5", 2, "[-3, 12]"},
    {"'lr': 0.5, 'weight_decay': 1", 1, "[-1.5, 6]"},
    {"'lr': 1, 'momentum': 0.5", 2, "[-12, 24]"},
    {"'lr': 1, 'momentum': 0.5, 'nesterov': true", 1, "[-6, 16]"},
    {"'lr': 1, 'max_grad_norm': 5", 1, "[0, 8]"},
    {"'lr': 1, 'max_grad_norm': 50", 1, "[-3, 12]"},
    {"'lr': 1, 'loss_scale': 1024", 1, "[-3, 12]"},
    {"'lr': 1, 'accumulate_steps': 3", 2, "[3, 4]"},
    {"'lr': 1, 'accumulate_steps': 3", 7, "[-9, 20]"},
    /* Under a steady gradient, each of Adam's steps is lr. */
    {"'optimizer': 'adam', 'lr': 0.25", 4, "[2, 5]"},
    {"'optimizer': 'adam', 'lr': 0.25, 'accumulate_steps': 2", 4, "[2.5, 4.5]"},
    {"'optimizer': 'adamw', 'lr': 0.5, 'weight_decay': 1", 1, "[1, 2.5]"},
    /* |w| = 5 and |r| = sqrt 2. */
    {"'optimizer': 'lamb', 'lr': 0.2", 1, "[2.292893, 4.707107]"},
};

START_TEST(weights_are_as_worked_by_hand)
{
    Model *model = model_compile(shorthand(LINEAR "minimize loss {%s}", cases[_i].attrs), NULL);
    model_run(model, "{'x': [6, -8]}", &(RunOptions){.steps = cases[_i].steps});
    assert_tensor(model_variable(model, "w"), cases[_i].expected, 1e-6);
    model_free(model);
}

START_TEST(only_trainable_weights_that_the_loss_needs_change)
{
    Model *model = model_compile(
        shorthand("input lr float32[]; variable w float32[] {'data': 2};"
                  "variable frozen float32[] {'data': 3, 'trainable': false};"
                  "variable idle float32[] {'data': 5}; other = sin idle; loss = mul w frozen;"
                  "minimize loss {'lr': {'tensor': 'lr'}, 'weight_decay': 0.5, 'momentum': 0.9}"),
        NULL);
    model_run(model, "{'lr': 0.25}", NULL);
    assert_tensor(model_variable(model, "w"), "1", 0);
    assert_tensor(model_variable(model, "w.momentum_buffer"), "4", 0);
    assert_tensor(model_variable(model, "frozen"), "3", 0);
    assert_tensor(model_variable(model, "idle"), "5", 0);
    model_free(model);
}

START_TEST(steps_in_a_loop_and_after_it_share_their_state)
{
    const char *step = "minimize loss {'optimizer': 'adam', 'lr': 0.25}";
    Model *model = model_compile(
        shorthand(LINEAR "start_for_loop; %s; end_for_loop {'trip_count': 3}; %s", step, step),
        NULL);
    model_run(model, "{'x': [6, -8]}", NULL);
    assert_tensor(model_variable(model, "w"), "[2, 5]", 1e-6);
    assert_tensor(model_variable(model, "w.step"), "4", 0);
    model_free(model);
}

START_TEST(each_group_of_replicas_averages_its_own_gradients)
{
    Model *model = model_compile(
        shorthand("input x float32[]; variable shared float32[] {'data': 0};"
                  "variable w float32[] {'data': [0, 10], 'replica_grouping': {'group_size': 2}};"
                  "s = add w shared; loss = mul s x; minimize loss {'lr': 1, 'momentum': 0.5};"
                  "options {'replication_factor': 4}"),
        NULL);
    model_run(model, "{'x': [1, 3, 5, 7]}", NULL);
    assert_tensor(model_variable(model, "w"), "[-2, 4]", 0);
    assert_tensor(model_variable(model, "shared"), "-4", 0);
    model_free(model);
}

START_TEST(weight_passed_by_reference_keeps_its_groups)
{
    Model *model = model_compile(
        shorthand("graph step; input a float32[] {'by_ref': true}; input k float32[];"
                  "loss = mul a k; minimize loss a {'lr': 1}; return; input x float32[];"
                  "variable w float32[] {'data': [0, 10], 'replica_grouping': {'group_size': 2}};"
                  "repeat w x {'graph': 'step', 'repeat_count': 2};"
                  "options {'replication_factor': 4}"),
        NULL);
    model_run(model, "{'x': [1, 3, 5, 7]}", NULL);
    assert_tensor(model_variable(model, "w"), "[-4, -2]", 0);
    model_free(model);
}

static const struct {
    const char *program;
    const char *detail;
} refusals[] = {
    {LINEAR "minimize loss x", "x is not a variable"},
    {LINEAR "minimize loss w w", "w is listed twice"},
    {LINEAR "minimize loss {'lr': -1}", "\"lr\" is -1"},
    {LINEAR "minimize loss {'optimizer': 'adam', 'momentum': 0.9}", "\"momentum\" is for sgd"},
    {LINEAR "minimize loss {'optimizer': 'adam', 'betas': [0.9, 1]}", "within [0, 1)"},
    {LINEAR "minimize loss {'accumulate_steps': 0}", "must be positive"},
    {LINEAR "d = detach loss; minimize d", "does not depend on any"},
    {"input loss float32[]; minimize loss", "no trainable float variable"},
};

START_TEST(bad_use_is_refused)
{
    assert_compile_fails(shorthand("%s", refusals[_i].program), STATUS_INVALID,
                         refusals[_i].detail);
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, weights_are_as_worked_by_hand, 0, COUNT_OF(cases));
    tcase_add_test(tests, only_trainable_weights_that_the_loss_needs_change);
    tcase_add_test(tests, steps_in_a_loop_and_after_it_share_their_state);
    tcase_add_test(tests, each_group_of_replicas_averages_its_own_gradients);
    tcase_add_test(tests, weight_passed_by_reference_keeps_its_groups);
    tcase_add_loop_test(tests, bad_use_is_refused, 0, COUNT_OF(refusals));
}

#include "ir/ops/registry.h"

#include "tests/support/run.h"
#include "tests/support/suite.h"

typedef struct Lookup {
    const char *spelling;
    const OpDef *op;
    bool is_twin;
} Lookup;

static void look_up(void *context)
{
    Lookup *lookup = context;
    lookup->op = op_resolve(lookup->spelling, &lookup->is_twin);
}

static const struct {
    const char *spelling;
    const char *name;
    bool is_twin;
} spellings[] = {
    {"add", "add"},
    {"constantPad", "constant_pad"},
    {"setMatMulSerialization", "set_matmul_serialization"},
    {"LOG_SUM_EXP", "logsumexp"},
    {"printIpuTensor", "print_tensor"},
    {"Relu_", "relu", true},
    {"accumulate_", "accumulate", true},
};

START_TEST(a_name_matches_whatever_its_case_and_inner_underscores)
{
    Error error;
    Lookup lookup = {spellings[_i].spelling};
    ck_assert_int_eq(attempt(look_up, &lookup, &error), STATUS_OK);
    ck_assert_str_eq(lookup.op->name, spellings[_i].name);
    ck_assert(lookup.is_twin == spellings[_i].is_twin);
}

static const struct {
    const char *spelling;
    Status status;
    const char *detail;
} refusals[] = {
    {"matmull", STATUS_UNKNOWN_OP, "did you mean \"matmul\""},
    {"", STATUS_UNKNOWN_OP, "there is no op"},
    {"_", STATUS_UNKNOWN_OP, "there is no op"},
    {"prim.take", STATUS_UNKNOWN_OP, "there is no op"},
    {"softmax_", STATUS_UNKNOWN_OP, "no in-place form"},
    {"host_load", STATUS_UNSUPPORTED, "declare a graph input"},
    {"remote_load_", STATUS_UNSUPPORTED, "OffChip"},
    {"ipuCopy", STATUS_UNSUPPORTED, "identity"},
    {"all_reduce", STATUS_UNSUPPORTED, "replicated_all_reduce"},
};

START_TEST(a_refused_name_says_what_to_use)
{
    Error error;
    Lookup lookup = {refusals[_i].spelling};
    assert_error(attempt(look_up, &lookup, &error), &error, refusals[_i].status,
                 refusals[_i].detail);
}

START_TEST(every_primitive_has_an_op)
{
    for (Primitive primitive = PRIM_NONE + 1; primitive < PRIM_COUNT; primitive++)
        ck_assert_int_eq(op_of_primitive(primitive)->primitive, primitive);
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_name_matches_whatever_its_case_and_inner_underscores, 0,
                        COUNT_OF(spellings));
    tcase_add_loop_test(tests, a_refused_name_says_what_to_use, 0, COUNT_OF(refusals));
    tcase_add_test(tests, every_primitive_has_an_op);
}

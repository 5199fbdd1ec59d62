/* Calls a plugin's function on whole, row-major buffers. */
#include <string.h>

#include "ir/runtime/plugin.h"
#include "ir/runtime/runner.h"

typedef struct PreparedCall {
    const GraphkilnFunction *function;
    GraphkilnArray *inputs;
    GraphkilnArray *results;
} PreparedCall;

static GraphkilnArray *describe(Arena *arena, Operands operands)
{
    GraphkilnArray *arrays = NEW_ARRAY(arena, GraphkilnArray, operands.count);
    for (int i = 0; i < operands.count; i++) {
        const Operand *operand = &operands.items[i];
        arrays[i] = (GraphkilnArray){dtype_name(operand->dtype), operand->rank, operand->dims,
                                     (size_t)operand_count(operand)};
    }
    return arrays;
}

static const void *prepare(Loader *loader, const Step *step)
{
    PreparedCall *call = NEW(loader->arena, PreparedCall);
    call->function = plugin_resolve(step->text);
    call->inputs = describe(loader->arena, step->reads);
    call->results = describe(loader->arena, step->writes);
    return call;
}

/* Kernels rely on a bool being 0 or 1. */
static void normalize_bools(const GraphkilnArray *array)
{
    uint8_t *elements = array->data;
    for (size_t i = 0; i < array->count; i++)
        elements[i] = elements[i] != 0;
}

static Status run(const Step *step, const void *prepared, const Frame *frame)
{
    const PreparedCall *call = prepared;
    for (int i = 0; i < step->reads.count; i++)
        call->inputs[i].data = operand_data(frame, &step->reads.items[i]);
    for (int i = 0; i < step->writes.count; i++) {
        const Operand *write = &step->writes.items[i];
        size_t size = call->results[i].count * (size_t)dtype_size(write->dtype);
        call->results[i].data = memset(operand_data(frame, write), 0, size);
    }
    const char *problem = call->function->call(
        &(GraphkilnCall){step->reads.count, call->inputs, step->writes.count, call->results});
    if (problem)
        return fail(frame->error, STATUS_RUN_FAILED, "call_cpu_op \"%s\": %s", step->text, problem);
    for (int i = 0; i < step->writes.count; i++) {
        if (step->writes.items[i].dtype == DTYPE_BOOL)
            normalize_bools(&call->results[i]);
    }
    return STATUS_OK;
}

const Runner call_cpu_runner = {prepare, run};

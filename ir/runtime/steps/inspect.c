/* STEP_PRINT and STEP_WATCH, which look at a dense operand and write nothing. */
#include <inttypes.h>
#include <math.h>

#include "ir/runtime/runner.h"

static Status run_print(const Step *step, const void *prepared, const Frame *frame)
{
    (void)prepared;
    const Bindings *bindings = frame->bindings;
    if (!bindings->print)
        return STATUS_OK;
    Tensor tensor = operand_tensor(frame, step->reads.items);
    return bindings->print(bindings->context, step->text, step->params.items, &tensor,
                           frame->error);
}

static Status run_watch(const Step *step, const void *prepared, const Frame *frame)
{
    (void)prepared;
    const Operand *operand = step->reads.items;
    int parts = dtype_in(operand->dtype, DTYPES_COMPLEX) ? 2 : 1;
    int part_size = dtype_size(operand->dtype) / parts;
    bool wants_finite = step->params.items[0];
    const char *data = operand_data(frame, operand);
    for (int64_t i = 0, count = operand_count(operand) * parts; i < count; i++) {
        double number = element_to_double(operand->dtype, data + i * part_size);
        if (!isnan(number) && !(wants_finite && isinf(number)))
            continue;
        fail(frame->error, STATUS_RUN_FAILED, "%s: %s holds %s at element %" PRId64, step->op,
             step->text, isnan(number) ? "NaN" : "infinity", i / parts);
        error_add_text(frame->error, "tensor", step->text);
        return STATUS_RUN_FAILED;
    }
    return STATUS_OK;
}

const Runner print_runner = {.run = run_print};
const Runner watch_runner = {.run = run_watch};

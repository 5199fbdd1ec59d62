/* The steps that involve other replicas. Replicas run each step in rising order, so a group's
 * first member has always finished before the others start. Operands are dense. */
#include <string.h>

#include "ir/runtime/runner.h"

static const Frame *member_frame(const Frame *frame, Grouping grouping, int member)
{
    int group = grouping_group_of(grouping, frame->replica);
    return frame + (grouping_replica(grouping, group, member) - frame->replica);
}

static Status run_replica_index(const Step *step, const void *prepared, const Frame *frame)
{
    (void)prepared;
    int32_t index = frame->replica;
    memcpy(operand_data(frame, step->writes.items), &index, sizeof index);
    return STATUS_OK;
}

static Status run_all_reduce(const Step *step, const void *prepared, const Frame *frame)
{
    (void)prepared;
    Grouping grouping = step_grouping(step);
    const Operand *in = step->reads.items;
    const Operand *out = step->writes.items;
    int size = dtype_size(in->dtype);
    int64_t count = operand_count(in);
    const Frame *first = member_frame(frame, grouping, 0);
    Matrix total = {operand_data(frame, out), 0, size};
    memcpy(total.data, operand_data(first, frame == first ? in : out), (size_t)(count * size));

    Kernel combine =
        combining_kernel(frame->kernels, in->dtype, (ScatterMode)step->params.items[2]);
    for (int member = 1; frame == first && member < grouping.size; member++) {
        Matrix part = {operand_data(member_frame(frame, grouping, member), in), 0, size};
        call_binary(combine, total, total, part, 1, count);
    }
    return STATUS_OK;
}

static Status run_all_gather(const Step *step, const void *prepared, const Frame *frame)
{
    (void)prepared;
    Grouping grouping = step_grouping(step);
    const Operand *in = step->reads.items;
    size_t bytes = (size_t)(operand_count(in) * dtype_size(in->dtype));
    char *out = operand_data(frame, step->writes.items);
    for (int member = 0; member < grouping.size; member++, out += bytes)
        memcpy(out, operand_data(member_frame(frame, grouping, member), in), bytes);
    return STATUS_OK;
}

static Status run_agree(const Step *step, const void *prepared, const Frame *frame)
{
    (void)prepared;
    const Operand *in = step->reads.items;
    const Frame *first = member_frame(frame, step_grouping(step), 0);
    size_t bytes = (size_t)(operand_count(in) * dtype_size(in->dtype));
    if (frame == first || memcmp(operand_data(frame, in), operand_data(first, in), bytes) == 0)
        return STATUS_OK;
    return fail(frame->error, STATUS_RUN_FAILED,
                "%s differs between replicas %d and %d: combine it with replicated_all_reduce, or "
                "turn replicated_tensor_sharding off",
                step->text, first->replica, frame->replica);
}

const Runner replica_index_runner = {.run = run_replica_index};
const Runner all_reduce_runner = {.run = run_all_reduce, .is_collective = true};
const Runner all_gather_runner = {.run = run_all_gather, .is_collective = true};
const Runner agree_runner = {.run = run_agree, .is_collective = true};

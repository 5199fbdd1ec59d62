#include "ir/runtime/runner.h"

int64_t operand_count(const Operand *operand)
{
    int64_t count = 1;
    for (int axis = 0; axis < operand->rank; axis++)
        count *= operand->dims[axis];
    return count;
}

ptrdiff_t operand_batch_offset(const Operand *operand, int64_t index)
{
    int64_t offset = 0;
    for (int axis = operand->rank - 3; axis >= 0 && index > 0; axis--) {
        offset += index % operand->dims[axis] * operand->strides[axis];
        index /= operand->dims[axis];
    }
    return offset * dtype_size(operand->dtype);
}

bool operands_share_storage(const Plan *plan, const Operand *first, const Operand *second)
{
    const Buffer *x = &plan->buffers.items[first->buffer];
    const Buffer *y = &plan->buffers.items[second->buffer];
    return x->space == y->space && x->slot == y->slot && x->offset == y->offset;
}

Tensor operand_tensor(const Frame *frame, const Operand *operand)
{
    Type type = {operand->dtype, shape_from(operand->dims, operand->rank)};
    return (Tensor){type, operand_data(frame, operand)};
}

Kernel combining_kernel(const Kernels *kernels, DType lane, ScatterMode mode)
{
    static const Primitive primitives[] = {
        [SCATTER_SUM] = PRIM_ADD,
        [SCATTER_PROD] = PRIM_MUL,
        [SCATTER_MAX] = PRIM_MAXIMUM,
        [SCATTER_MIN] = PRIM_MINIMUM,
    };
    return kernels->lanes[lane].apply[primitives[mode]];
}

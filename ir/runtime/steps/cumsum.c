/* STEP_CUMSUM, on a dense [O,N,I] operand of a lane dtype. */
#include "ir/runtime/parallel.h"

enum {
    COLUMN_GRANULE = 16
};

typedef struct Job {
    char *in;
    char *out;
    const Operand *operand;
    const Kernels *kernels;
} Job;

#define DEFINE_SCAN(name, T, Total)                            \
    static void name(void *out, const void *in, int64_t count) \
    {                                                          \
        Total total = ((T *)out)[0] = ((const T *)in)[0];      \
        for (int64_t i = 1; i < count; i++) {                  \
            total += ((const T *)in)[i];                       \
            ((T *)out)[i] = (T)total;                          \
        }                                                      \
    }

DEFINE_SCAN(scan_float32, float, double)
DEFINE_SCAN(scan_float64, double, double)
DEFINE_SCAN(scan_32_bits, uint32_t, uint32_t)
DEFINE_SCAN(scan_64_bits, uint64_t, uint64_t)

static void (*const scans[DTYPE_COUNT])(void *, const void *, int64_t) = {
    [DTYPE_FLOAT32] = scan_float32, [DTYPE_FLOAT64] = scan_float64, [DTYPE_INT32] = scan_32_bits,
    [DTYPE_UINT32] = scan_32_bits,  [DTYPE_INT64] = scan_64_bits,   [DTYPE_UINT64] = scan_64_bits,
};

/* Each row of the result is the one above it plus a row of the operand. */
static void scan_rows(const Job *job, int64_t offset, Range columns)
{
    DType dtype = job->operand->dtype;
    int size = dtype_size(dtype);
    int64_t width = columns.end - columns.start;
    Matrix in = {job->in + offset + columns.start * size, job->operand->dims[2] * size, size};
    Matrix out = {job->out + offset + columns.start * size, in.row_stride, size};
    call_unary(job->kernels->copy[size], out, in, 1, width);
    call_binary(combining_kernel(job->kernels, dtype, SCATTER_SUM), matrix_at(out, 1, 0), out,
                matrix_at(in, 1, 0), job->operand->dims[1] - 1, width);
}

static void work(void *context, Worker worker)
{
    const Job *job = context;
    const int64_t *dims = job->operand->dims;
    DType dtype = job->operand->dtype;
    Range batches = {0, dims[0]};
    Range columns = {0, dims[2]};
    if (dims[0] >= worker.count)
        batches = worker_share(worker, dims[0], 1);
    else
        columns = worker_share(worker, dims[2], COLUMN_GRANULE);

    for (int64_t o = batches.start; o < batches.end && columns.start < columns.end; o++) {
        int64_t offset = o * dims[1] * dims[2] * dtype_size(dtype);
        if (dims[2] == 1 && scans[dtype])
            scans[dtype](job->out + offset, job->in + offset, dims[1]);
        else
            scan_rows(job, offset, columns);
    }
}

static Status run(const Step *step, const void *prepared, const Frame *frame)
{
    (void)prepared;
    const Operand *in = step->reads.items;
    Job job = {operand_data(frame, in), operand_data(frame, step->writes.items), in,
               frame->kernels};
    run_workers(frame, workers_for(frame->threads, (double)operand_count(in)), work, &job);
    return STATUS_OK;
}

const Runner cumsum_runner = {.run = run};

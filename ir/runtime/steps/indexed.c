/* STEP_TAKE and STEP_SCATTER. Both pair element [o,k,i] of a dense side with element
 * [o, indices[o,k,i], i] of a table. */
#include <string.h>

#include "ir/runtime/parallel.h"

enum {
    SHORTEST_VECTOR_ROW = 8,
    COLUMN_GRANULE = 16
};

/* An operand of rank 3. */
typedef struct Cube {
    char *data;
    ptrdiff_t strides[3];
} Cube;

typedef struct Job {
    Cube table;
    Cube indices;
    Cube dense;
    const int64_t *dims; /* Of the dense side. */
    int64_t table_rows;
    int index_size;
    DType dtype;
    ScatterMode mode;
    const Kernels *kernels;
} Job;

static Cube cube_of(const Frame *frame, const Operand *operand)
{
    Cube cube = {operand_data(frame, operand)};
    for (int axis = 0; axis < 3; axis++)
        cube.strides[axis] = operand->dims[axis] > 1 ? operand_stride(operand, axis) : 0;
    return cube;
}

static inline char *cube_at(const Cube *cube, int64_t o, int64_t k, int64_t i)
{
    return cube->data + (o * cube->strides[0] + k * cube->strides[1] + i * cube->strides[2]);
}

/* Returns NULL for an index out of range. */
static inline char *table_at(const Job *job, int64_t o, int64_t k, int64_t i)
{
    const void *element = cube_at(&job->indices, o, k, i);
    int64_t index = job->index_size == 4 ? *(const int32_t *)element : *(const int64_t *)element;
    return index >= 0 && index < job->table_rows ? cube_at(&job->table, o, index, i) : NULL;
}

static Job job_for(const Frame *frame, const Operand *table, const Operand *indices,
                   const Operand *dense)
{
    return (Job){
        .table = cube_of(frame, table),
        .indices = cube_of(frame, indices),
        .dense = cube_of(frame, dense),
        .dims = dense->dims,
        .table_rows = table->dims[1],
        .index_size = dtype_size(indices->dtype),
        .dtype = table->dtype,
        .kernels = frame->kernels,
    };
}

static bool moves_whole_rows(const Job *job)
{
    return job->indices.strides[2] == 0 && job->dims[2] >= SHORTEST_VECTOR_ROW;
}

static int workers_for_job(const Frame *frame, const Job *job)
{
    double elements = (double)(job->dims[0] * job->dims[1] * job->dims[2]);
    return workers_for(frame->threads, elements * (moves_whole_rows(job) ? 0.25 : 4));
}

static inline void take_elements(const Job *job, int64_t o, Range picks, size_t size)
{
    static const char zero[LARGEST_ELEMENT_BYTES];
    char *out = cube_at(&job->dense, o, picks.start, 0);
    for (int64_t k = picks.start; k < picks.end; k++) {
        for (int64_t i = 0; i < job->dims[2]; i++, out += size) {
            const char *element = table_at(job, o, k, i);
            memcpy(out, element ? element : zero, size);
        }
    }
}

static void take_rows(const Job *job, int64_t o, Range picks)
{
    int size = dtype_size(job->dtype);
    for (int64_t k = picks.start; k < picks.end; k++) {
        Matrix out = {cube_at(&job->dense, o, k, 0), 0, size};
        Matrix row = {table_at(job, o, k, 0), 0, job->table.strides[2]};
        if (row.data)
            call_unary(job->kernels->copy[size], out, row, 1, job->dims[2]);
        else
            memset(out.data, 0, (size_t)(job->dims[2] * size));
    }
}

static void take_share(void *context, Worker worker)
{
    const Job job = *(const Job *)context; /* A copy, which no store can alias. */
    size_t size = (size_t)dtype_size(job.dtype);
    int64_t count = job.dims[1];
    Range share = worker_share(worker, job.dims[0] * count, 1);
    for (int64_t o = share.start / count; o * count < share.end; o++) {
        Range picks = {max_int(share.start - o * count, 0), min_int(share.end - o * count, count)};
        if (moves_whole_rows(&job))
            take_rows(&job, o, picks);
        else if (size == 4)
            take_elements(&job, o, picks, 4);
        else if (size == 2)
            take_elements(&job, o, picks, 2);
        else
            take_elements(&job, o, picks, size);
    }
}

static Status run_take(const Step *step, const void *prepared, const Frame *frame)
{
    (void)prepared;
    Job job = job_for(frame, &step->reads.items[0], &step->reads.items[1], step->writes.items);
    run_workers(frame, workers_for_job(frame, &job), take_share, &job);
    return STATUS_OK;
}

/* The place is dense. An update that is not has to go an element at a time. */
static void combine(const Job *job, Matrix place, Matrix update, int64_t count)
{
    if (job->mode == SCATTER_SET)
        call_unary(job->kernels->copy[place.column_stride], place, update, 1, count);
    else
        call_binary(combining_kernel(job->kernels, job->dtype, job->mode), place, place, update, 1,
                    count);
}

static inline void scatter_element(const Job *job, char *place, char *update, int size)
{
    if (job->mode == SCATTER_SET && size == 4)
        memcpy(place, update, 4);
    else if (job->mode == SCATTER_SET)
        memcpy(place, update, (size_t)size);
    else if (job->mode == SCATTER_SUM && job->dtype == DTYPE_FLOAT32)
        *(float *)(void *)place += *(const float *)(void *)update;
    else
        combine(job, (Matrix){place, 0, size}, (Matrix){update, 0, size}, 1);
}

static void scatter_batch(const Job *job, int64_t o, Range columns)
{
    int size = dtype_size(job->dtype);
    ptrdiff_t update_stride = job->dense.strides[2];
    bool by_rows = moves_whole_rows(job) && (update_stride == size || update_stride == 0);
    for (int64_t k = 0; k < job->dims[1]; k++) {
        for (int64_t i = columns.start; i < columns.end; i = by_rows ? columns.end : i + 1) {
            char *place = table_at(job, o, k, i);
            char *update = cube_at(&job->dense, o, k, i);
            if (place && by_rows)
                combine(job, (Matrix){place, 0, size}, (Matrix){update, 0, update_stride},
                        columns.end - i);
            else if (place)
                scatter_element(job, place, update, size);
        }
    }
}

/* Updates to one place must stay in order, so workers never divide the indexed axis. */
static void scatter_share(void *context, Worker worker)
{
    const Job job = *(const Job *)context;
    Range batches = {0, job.dims[0]};
    Range columns = {0, job.dims[2]};
    if (job.dims[0] >= worker.count)
        batches = worker_share(worker, job.dims[0], 1);
    else
        columns = worker_share(worker, job.dims[2], COLUMN_GRANULE);
    for (int64_t o = batches.start; o < batches.end; o++)
        scatter_batch(&job, o, columns);
}

static Status run_scatter(const Step *step, const void *prepared, const Frame *frame)
{
    (void)prepared;
    Job job = job_for(frame, step->writes.items, &step->reads.items[1], &step->reads.items[2]);
    job.mode = (ScatterMode)step->params.items[0];
    run_workers(frame, workers_for_job(frame, &job), scatter_share, &job);
    return STATUS_OK;
}

const Runner take_runner = {.run = run_take};
const Runner scatter_runner = {.run = run_scatter};

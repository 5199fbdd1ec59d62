/* STEP_TAKE and STEP_SCATTER. Both pair element [o,k,i] of a dense side with element
 * [o, indices[o,k,i], i] of a table. */
#include <math.h>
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

static inline int64_t index_at(const void *element, int size)
{
    return size == 4 ? *(const int32_t *)element : *(const int64_t *)element;
}

/* Returns NULL for an index out of range. */
static inline char *table_at(const Job *job, int64_t o, int64_t k, int64_t i)
{
    int64_t index = index_at(cube_at(&job->indices, o, k, i), job->index_size);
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

static const char zero[LARGEST_ELEMENT_BYTES];

/* With no inner axis, the loop over the picks is the innermost, and is worth keeping tight. */
static inline void take_scalars(const Job *job, int64_t o, Range picks, size_t size, int index_size)
{
    const char *table = cube_at(&job->table, o, 0, 0);
    const char *indices = cube_at(&job->indices, o, 0, 0);
    char *out = cube_at(&job->dense, o, picks.start, 0);
    ptrdiff_t table_stride = job->table.strides[1], index_stride = job->indices.strides[1];
    uint64_t rows = (uint64_t)job->table_rows;
    for (int64_t k = picks.start; k < picks.end; k++, out += size) {
        int64_t index = index_at(indices + k * index_stride, index_size);
        memcpy(out, (uint64_t)index < rows ? table + index * table_stride : zero, size);
    }
}

static inline __attribute__((always_inline)) void take_elements(const Job *job, int64_t o,
                                                                Range picks, size_t size)
{
    if (job->dims[2] == 1) {
        if (job->index_size == 4)
            take_scalars(job, o, picks, size, 4);
        else
            take_scalars(job, o, picks, size, 8);
        return;
    }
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
        else if (size == 8)
            take_elements(&job, o, picks, 8);
        else if (size == 1)
            take_elements(&job, o, picks, 1);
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

static void scatter_rows(const Job *job, int64_t o, Range columns)
{
    int size = dtype_size(job->dtype);
    Kernel kernel = job->mode == SCATTER_SET
                        ? job->kernels->copy[size]
                        : combining_kernel(job->kernels, job->dtype, job->mode);
    for (int64_t k = 0; k < job->dims[1]; k++) {
        Matrix place = {table_at(job, o, k, columns.start), 0, size};
        Matrix update = {cube_at(&job->dense, o, k, columns.start), 0, job->dense.strides[2]};
        worker_poll();
        if (place.data)
            call_binary(kernel, place, job->mode == SCATTER_SET ? update : place, update, 1,
                        columns.end - columns.start);
    }
}

/* Updates that follow one another along the indexed axis, or across it. */
typedef struct Line {
    char *places;
    const char *indices;
    const char *updates;
    int64_t count;
    int axis;
} Line;

typedef void (*LineLoop)(const Job *job, Line line);

/* From an expression in what the place holds, x, and the update, y. */
#define ELEMENT_LOOP(name, T, ...)                                                             \
    static void name(const Job *shared, Line line)                                             \
    {                                                                                          \
        const Job job = *shared; /* A copy, which no store can alias. */                       \
        ptrdiff_t place_step = line.axis == 2 ? job.table.strides[2] : 0;                      \
        ptrdiff_t index_step = shared->indices.strides[line.axis];                             \
        ptrdiff_t update_step = shared->dense.strides[line.axis];                              \
        for (int64_t at = 0; at < line.count; at++) {                                          \
            int64_t index = index_at(line.indices + at * index_step, job.index_size);          \
            if ((uint64_t)index >= (uint64_t)job.table_rows)                                   \
                continue;                                                                      \
            T *place = (void *)(line.places + at * place_step + index * job.table.strides[1]); \
            __attribute__((unused)) T x = *place;                                              \
            T y = *(const T *)(const void *)(line.updates + at * update_step);                 \
            *place = __VA_ARGS__;                                                              \
        }                                                                                      \
    }

/* As in the kernels: NaN wins, and -0 is below 0. Only those rare cases take a branch. */
static inline double least(double x, double y)
{
    if (islessgreater(x, y))
        return x < y ? x : y;
    return isnan(y) || (x == y && signbit(y)) ? y : x;
}

#define FLOAT_LOOPS(T)                          \
    ELEMENT_LOOP(sum_##T, T, x + y)             \
    ELEMENT_LOOP(prod_##T, T, (x * y))          \
    ELEMENT_LOOP(max_##T, T, (T)-least(-x, -y)) \
    ELEMENT_LOOP(min_##T, T, (T)least(x, y))

#define INTEGER_LOOPS(T)                                      \
    ELEMENT_LOOP(sum_##T, T, (T)((uint64_t)x + (uint64_t)y))  \
    ELEMENT_LOOP(prod_##T, T, (T)((uint64_t)x * (uint64_t)y)) \
    ELEMENT_LOOP(max_##T, T, y > x ? y : x)                   \
    ELEMENT_LOOP(min_##T, T, y < x ? y : x)

FLOAT_LOOPS(float)
FLOAT_LOOPS(double)
INTEGER_LOOPS(int32_t)
INTEGER_LOOPS(int64_t)
ELEMENT_LOOP(set_1, uint8_t, y)
ELEMENT_LOOP(set_2, uint16_t, y)
ELEMENT_LOOP(set_4, uint32_t, y)
ELEMENT_LOOP(set_8, uint64_t, y)

static LineLoop loop_for(const Job *job)
{
    static const LineLoop setters[LARGEST_ELEMENT_BYTES + 1] = {
        [1] = set_1, [2] = set_2, [4] = set_4, [8] = set_8};
    static const LineLoop combiners[DTYPE_COUNT][SCATTER_SET] = {
        [DTYPE_FLOAT32] = {sum_float, prod_float, max_float, min_float},
        [DTYPE_FLOAT64] = {sum_double, prod_double, max_double, min_double},
        [DTYPE_INT32] = {sum_int32_t, prod_int32_t, max_int32_t, min_int32_t},
        [DTYPE_INT64] = {sum_int64_t, prod_int64_t, max_int64_t, min_int64_t},
    };
    return job->mode == SCATTER_SET ? setters[dtype_size(job->dtype)]
                                    : combiners[job->dtype][job->mode];
}

static void scatter_lines(const Job *job, LineLoop loop, int64_t o, Range columns)
{
    enum {
        LONGEST_LINE = 4096
    };
    bool runs_along = job->dims[2] == 1;
    for (int64_t k = 0; k < job->dims[1]; k += runs_along ? LONGEST_LINE : 1) {
        Line line = {cube_at(&job->table, o, 0, columns.start),
                     cube_at(&job->indices, o, k, columns.start),
                     cube_at(&job->dense, o, k, columns.start)};
        line.count = runs_along ? min_int(LONGEST_LINE, job->dims[1] - k) : range_length(columns);
        line.axis = runs_along ? 1 : 2;
        loop(job, line);
        worker_poll();
    }
}

static void scatter_batch(const Job *job, LineLoop loop, int64_t o, Range columns)
{
    ptrdiff_t step = job->dense.strides[2];
    if (moves_whole_rows(job) && (step == dtype_size(job->dtype) || step == 0)) {
        scatter_rows(job, o, columns);
    } else if (loop) {
        scatter_lines(job, loop, o, columns);
    } else {
        /* The other dtypes are rare here, and call a kernel for each element. */
        for (int64_t i = columns.start; i < columns.end; i++)
            scatter_rows(job, o, (Range){i, i + 1});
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
    LineLoop loop = loop_for(&job);
    for (int64_t o = batches.start; o < batches.end && columns.start < columns.end; o++)
        scatter_batch(&job, loop, o, columns);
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

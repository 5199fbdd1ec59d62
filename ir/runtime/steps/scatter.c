/* STEP_SCATTER */
#include <math.h>
#include <string.h>

#include "ir/runtime/steps/indexed.h"

enum {
    /* Threads that split a shorter row take cache lines from each other. */
    ROW_GRANULE_BYTES = 256,
    SHORTEST_SHARE_OF_A_ROW = 2 * ROW_GRANULE_BYTES,
    COLUMN_GRANULE = 16,
    LONGEST_LINE = 4096,
    SHORTEST_LINE_ACROSS = 8
};

/* Only into the `owned` rows of the table. */
static void scatter_rows(const Indexing *job, int64_t o, Range owned, Range columns)
{
    int size = job->size;
    Kernel kernel = job->mode == SCATTER_SET
                        ? job->kernels->copy[size]
                        : combining_kernel(job->kernels, job->dtype, job->mode);
    for (int64_t k = 0; k < job->dims[1]; k++) {
        int64_t index = index_at(cube_at(&job->indices, o, k, columns.start), job->index_size);
        worker_poll();
        if (index < owned.start || index >= owned.end)
            continue;
        Matrix place = {cube_at(&job->table, o, index, columns.start), 0, size};
        Matrix update = {cube_at(&job->dense, o, k, columns.start), 0, job->dense.strides[2]};
        call_binary(kernel, place, job->mode == SCATTER_SET ? update : place, update, 1,
                    range_length(columns));
    }
}

/* In bytes: from one update of a line to the next, and from one row of the table to the next. */
typedef struct Steps {
    ptrdiff_t place;
    ptrdiff_t index;
    ptrdiff_t update;
    ptrdiff_t row;
} Steps;

/* Updates that follow one another along the indexed axis, or across it. */
typedef struct Line {
    char *places;
    const char *indices;
    const char *updates;
    int64_t count;
    Steps steps;
} Line;

typedef void (*LineLoop)(const Indexing *job, Line line);
typedef void (*Combine)(void *place, const void *update);

INLINE void combine_each(Line line, uint64_t rows, int index_size, Combine combine)
{
#pragma GCC unroll 4
    for (int64_t at = 0; at < line.count; at++) {
        int64_t index = index_at(line.indices + at * line.steps.index, index_size);
        if (__builtin_expect((uint64_t)index < rows, true))
            combine(line.places + at * line.steps.place + index * line.steps.row,
                    line.updates + at * line.steps.update);
    }
}

/* Constant steps halve the work, so the commonest line, a packed one, has a loop of its own. */
INLINE void combine_line(const Indexing *job, Line line, int size, Combine combine)
{
    const Steps packed = {0, sizeof(int32_t), size, size};
    uint64_t rows = (uint64_t)job->table_rows;
    if (job->index_size == sizeof(int32_t) && memcmp(&line.steps, &packed, sizeof packed) == 0) {
        line.steps = packed;
        combine_each(line, rows, sizeof(int32_t), combine);
    } else {
        combine_each(line, rows, job->index_size, combine);
    }
}

/* From an expression in what the place holds, x, and the update, y. */
#define ELEMENT_LOOP(name, T, ...)                              \
    INLINE void name##_element(void *place, const void *update) \
    {                                                           \
        __attribute__((unused)) T x = *(T *)place;              \
        T y = *(const T *)update;                               \
        *(T *)place = __VA_ARGS__;                              \
    }                                                           \
    static void name(const Indexing *job, Line line)            \
    {                                                           \
        combine_line(job, line, sizeof(T), name##_element);     \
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
INTEGER_LOOPS(uint32_t)
INTEGER_LOOPS(uint64_t)
ELEMENT_LOOP(set_1, uint8_t, y)
ELEMENT_LOOP(set_2, uint16_t, y)
ELEMENT_LOOP(set_4, uint32_t, y)
ELEMENT_LOOP(set_8, uint64_t, y)

static LineLoop loop_for(const Indexing *job)
{
    static const LineLoop setters[LARGEST_ELEMENT_BYTES + 1] = {
        [1] = set_1, [2] = set_2, [4] = set_4, [8] = set_8};
    static const LineLoop combiners[DTYPE_COUNT][SCATTER_SET] = {
        [DTYPE_FLOAT32] = {sum_float, prod_float, max_float, min_float},
        [DTYPE_FLOAT64] = {sum_double, prod_double, max_double, min_double},
        [DTYPE_INT32] = {sum_int32_t, prod_int32_t, max_int32_t, min_int32_t},
        [DTYPE_INT64] = {sum_int64_t, prod_int64_t, max_int64_t, min_int64_t},
        [DTYPE_UINT32] = {sum_uint32_t, prod_uint32_t, max_uint32_t, min_uint32_t},
        [DTYPE_UINT64] = {sum_uint64_t, prod_uint64_t, max_uint64_t, min_uint64_t},
    };
    return job->mode == SCATTER_SET ? setters[job->size] : combiners[job->dtype][job->mode];
}

static Line line_from(const Indexing *job, int64_t o, int64_t k, int64_t i, int axis, int64_t count)
{
    Steps steps = {axis == 2 ? job->table.strides[2] : 0, job->indices.strides[axis],
                   job->dense.strides[axis], job->table.strides[1]};
    return (Line){cube_at(&job->table, o, 0, i), cube_at(&job->indices, o, k, i),
                  cube_at(&job->dense, o, k, i), count, steps};
}

static void scatter_across(const Indexing *job, LineLoop loop, int64_t o, Range columns)
{
    for (int64_t k = 0; k < job->dims[1]; k++) {
        loop(job, line_from(job, o, k, columns.start, 2, range_length(columns)));
        worker_poll();
    }
}

static void scatter_along(const Indexing *job, LineLoop loop, int64_t o, Range columns)
{
    for (int64_t k = 0; k < job->dims[1]; k += LONGEST_LINE) {
        for (int64_t i = columns.start; i < columns.end; i++)
            loop(job, line_from(job, o, k, i, 1, min_int(LONGEST_LINE, job->dims[1] - k)));
        worker_poll();
    }
}

static bool scatters_rows(const Indexing *job)
{
    ptrdiff_t step = job->dense.strides[2];
    return indexes_long_rows(job) && (step == job->size || step == 0);
}

static void scatter_batch(const Indexing *job, LineLoop loop, int64_t o, Range owned, Range columns)
{
    prefetch_next_table(job, o);
    if (scatters_rows(job)) {
        scatter_rows(job, o, owned, columns);
    } else if (loop && job->dims[2] < SHORTEST_LINE_ACROSS) {
        scatter_along(job, loop, o, columns);
    } else if (loop) {
        scatter_across(job, loop, o, columns);
    } else {
        /* Complex numbers are rare here, and call a kernel for each element. */
        for (int64_t i = columns.start; i < columns.end; i++)
            scatter_rows(job, o, owned, (Range){i, i + 1});
    }
}

/* Updates to one place must stay in order, so workers never divide the updates. They divide
 * the places instead. */
static void scatter_share(void *context, Worker worker)
{
    const Indexing job = *(const Indexing *)context;
    Range batches = {0, job.dims[0]};
    Range columns = {0, job.dims[2]};
    Range owned = {0, job.table_rows};
    if (job.dims[0] >= worker.count)
        batches = worker_share(worker, job.dims[0], 1);
    else if (scatters_rows(&job) && job.dims[2] * job.size / worker.count < SHORTEST_SHARE_OF_A_ROW)
        owned = worker_share(worker, job.table_rows, 1);
    else
        columns =
            worker_share(worker, job.dims[2],
                         indexes_long_rows(&job) ? ROW_GRANULE_BYTES / job.size : COLUMN_GRANULE);
    LineLoop loop = loop_for(&job);
    for (int64_t o = batches.start; o < batches.end && columns.start < columns.end; o++)
        scatter_batch(&job, loop, o, owned, columns);
}

static Status run(const Step *step, const void *prepared, const Frame *frame)
{
    (void)prepared;
    Indexing job =
        indexing_for(frame, step->writes.items, &step->reads.items[1], &step->reads.items[2]);
    job.mode = (ScatterMode)step->params.items[0];
    run_indexing(frame, &job, scatter_share);
    return STATUS_OK;
}

const Runner scatter_runner = {.run = run};

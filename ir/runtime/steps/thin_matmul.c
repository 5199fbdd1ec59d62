/* STEP_MATMUL of a few vectors by a large matrix, as in inference at batch 1. The time goes in
 * reading the matrix, and memory is half as fast again when it is read straight through. So each
 * worker takes whole lines, whichever way they run, and the workers' sums are joined afterwards.
 *
 * The product is y = x W here. One with few columns is seen transposed. */
#include <string.h>

#include "ir/plan/product.h"
#include "ir/runtime/tile/run.h"

enum {
    HELD_ELEMENTS = 6144, /* Of the vectors that a line meets, which stay in the L1 cache. */
    FETCH_DISTANCE_BYTES = 4096,
    BYTES_READ_A_CYCLE = 16,
};

typedef struct Thin {
    TileCode *code;
    const Operand *x;
    const Operand *w;
    bool is_flipped;
    bool has_dense_rows; /* W has. Otherwise its lines are columns. */
    int workers;
    int64_t rows;
    int64_t depth;
    int64_t columns;
    int64_t longest_part; /* Of a line. */

    /* Offsets into a worker's scratch. */
    size_t own_x;
    size_t own_y;
    size_t decoded;
} Thin;

static Matrix factor_of(const Thin *thin, const Frame *frame, const Operand *operand)
{
    Matrix factor = operand_matrix(frame, operand, 0);
    return thin->is_flipped ? matrix_flipped(factor) : factor;
}

static Matrix float_rows(char *data, int64_t columns)
{
    return (Matrix){data, odd_cache_lines(columns * (int64_t)sizeof(float)), sizeof(float)};
}

/* A line's place among the others picks its scalars, and a part's place in it picks the vectors. */
static void visit_lines(const TileJob *job, Worker worker, Matrix w, Range lines, Range part,
                        LinePass line)
{
    const Thin *thin = job->prepared;
    const Kernels *kernels = job->frame->kernels;
    Kernel decode = kernels->decode[thin->w->dtype];
    Matrix decoded = float_rows(worker.scratch + thin->decoded, 0);
    int64_t lines_ahead = divide_up(FETCH_DISTANCE_BYTES, range_length(part) * w.column_stride);
    line.vectors = matrix_at(line.vectors, 0, part.start);
    line.scalars = matrix_at(line.scalars, 0, lines.start);
    line.length = range_length(part);
    line.ahead_element_bytes = w.column_stride;
    for (int64_t index = lines.start; index < lines.end; index++) {
        Matrix elements = matrix_at(w, index, part.start);
        if (decode)
            call_unary(decode, decoded, elements, 1, line.length);
        line.elements = decode ? decoded.data : elements.data;
        line.ahead = matrix_at(elements, lines_ahead, 0).data;
        (thin->has_dense_rows ? kernels->add_scaled_line : kernels->add_dot_with_line)(&line);
        line.scalars = matrix_at(line.scalars, 0, 1);
        worker_poll();
    }
}

static void work(void *context, Worker worker)
{
    const TileJob *job = context;
    const Thin *thin = job->prepared;
    Matrix x = float_rows(worker.scratch + thin->own_x, thin->depth);
    Matrix y = float_rows(worker.scratch + thin->own_y, thin->columns);
    copy_to_lanes(job->frame->kernels, thin->x->dtype, x, factor_of(thin, job->frame, thin->x),
                  thin->rows, thin->depth);
    memset(y.data, 0, (size_t)(thin->rows * y.row_stride));

    Matrix w = factor_of(thin, job->frame, thin->w);
    bool by_rows = thin->has_dense_rows;
    LinePass line = {
        .rows = (int)thin->rows, .vectors = by_rows ? y : x, .scalars = by_rows ? x : y};
    Range lines = worker_share(worker, by_rows ? thin->depth : thin->columns, 1);
    int64_t length = by_rows ? thin->columns : thin->depth;
    for (int64_t start = 0; start < length; start += thin->longest_part)
        visit_lines(job, worker, by_rows ? w : matrix_flipped(w), lines,
                    next_part(start, thin->longest_part, length), line);
}

/* Joins the workers' sums into the shared scratch, and runs the tile program on them. */
static void finish(void *context, Worker worker)
{
    TileJob *job = context;
    const Thin *thin = job->prepared;
    const Frame *frame = job->frame;
    const TileCode *code = thin->code;
    Matrix y = float_rows(worker.scratch + thin->own_y, thin->columns);
    Matrix other = y;
    for (int i = 1; i < thin->workers; i++) {
        other.data += frame->scratch_stride;
        call_binary(combining_kernel(frame->kernels, DTYPE_FLOAT32, SCATTER_SUM), y, y, other,
                    thin->rows, thin->columns);
    }
    Matrix product = {frame->shared, code->columns * (int64_t)sizeof(float), sizeof(float)};
    copy_to_lanes(frame->kernels, DTYPE_FLOAT32,
                  thin->is_flipped ? matrix_flipped(product) : product, y, thin->rows,
                  thin->columns);
    tile_begin(job, worker);
    tile_run_block(job, worker, 0, (Range){0, code->rows}, (Range){0, code->columns}, product.data);
}

static Status run(const Step *step, const void *prepared, const Frame *frame)
{
    (void)step;
    const Thin *thin = prepared;
    TileJob job = {thin->code, frame, thin};
    run_workers(frame, thin->workers, work, &job);
    return tile_run_job(&job, 1, finish);
}

static Thin describe(const Step *step, const Product *product)
{
    const Operand *a = &step->reads.items[step->reads.count - 2];
    bool is_flipped = product->columns < product->rows;
    return (Thin){
        .x = is_flipped ? a + 1 : a,
        .w = is_flipped ? a : a + 1,
        .is_flipped = is_flipped,
        .has_dense_rows = is_flipped ? !product->a_runs_deep : !product->b_runs_deep,
        .rows = min_int(product->rows, product->columns),
        .depth = product->depth,
        .columns = max_int(product->rows, product->columns),
    };
}

static const void *prepare(Loader *loader, const Step *step)
{
    Product product = step_product(step);
    Thin described = describe(step, &product);
    bool has_capped_workspace = step->params.items[0] < MATMUL_PACKING_BYTES;
    if (has_capped_workspace || !product_is_thin(&product) || !operand_has_lines(described.w))
        return NULL;
    Thin *thin = arena_copy(loader->arena, &described, sizeof described);
    thin->code = tile_assemble(loader, step);
    tile_lay_out(loader, thin->code, thin->code->columns);
    double bytes = (double)operand_count(thin->w) * sizeof(float);
    thin->workers = workers_for(loader->threads, bytes / BYTES_READ_A_CYCLE);
    int64_t length = thin->has_dense_rows ? thin->columns : thin->depth;
    int64_t fitting = HELD_ELEMENTS / thin->rows;
    thin->longest_part = round_up(even_parts(length, fitting), CACHE_LINE_BYTES / 2);

    size_t used = thin->code->scratch_bytes;
    int64_t y_bytes = thin->rows * float_rows(NULL, thin->columns).row_stride;
    thin->own_x = scratch_claim(&used, thin->rows * float_rows(NULL, thin->depth).row_stride);
    thin->own_y = scratch_claim(&used, y_bytes);
    thin->decoded = scratch_claim(&used, float_rows(NULL, thin->longest_part).row_stride);
    loader_reserve_scratch(loader, used);
    loader_reserve_shared(loader, (size_t)y_bytes);
    return thin;
}

const Runner thin_matmul_runner = {prepare, run};

/* STEP_MATMUL: C = A B, and then the step's tile program on each block of C while it is in cache.
 *
 * A block of B is packed into panels that stay in the L2 cache. A is read where it lies, a few
 * rows at a time, and those rows meet every panel of the block before the next are read. */
#include <string.h>

#include "ir/runtime/tile/run.h"

enum {
    DEEPEST_BLOCK = 1024,
    WIDEST_BLOCK = 1024,
    TALLEST_KEPT_BLOCK = 85 * GEMM_ROWS, /* Of C, when it waits in scratch for more of the depth. */
    EPILOGUE_ELEMENTS = 3072,
    UNPACKED_BYTES = 32 << 10, /* A B that spans no more than this is as good as packed. */
    MOST_UNPACKED_ROWS = 16,   /* Packing B does not pay for so few. */
    SHALLOWEST_BLOCK = 16,
};

typedef struct Matmul {
    TileCode *code;
    const Operand *a;
    const Operand *b;
    const Operand *direct; /* Where the product goes, if there is nothing to do but store it. */
    void (*gemm)(const GemmBlock *block);
    int lane_bytes;
    int64_t depth;
    int64_t panel_columns;

    int workers;
    Division division;
    int64_t block_rows;
    int64_t block_columns;
    int64_t block_depth;
    int64_t band_rows; /* How many rows of C are made before the tile program takes them. */
    int64_t kernel_rows;
    bool packs_b;

    /* Offsets into a worker's scratch. */
    size_t packed_b;
    size_t decoded_a;
    size_t staging;
    size_t product;
} Matmul;

static Matrix factor_matrix(const Frame *frame, const Operand *factor, int64_t batch)
{
    char *data = operand_data(frame, factor) + operand_batch_offset(factor, batch);
    return (Matrix){data, operand_stride(factor, -2), operand_stride(factor, -1)};
}

/* One worker's progress through one block. */
typedef struct Cursor {
    TileJob *job;
    const Matmul *matmul;
    Worker worker;
    int64_t batch;
    Range rows;
    Range columns;
    Range depth;
    Matrix a;
    Matrix b;
    Matrix next_b;       /* The block of B that follows this one. */
    int64_t lines_ahead; /* Across each of its rows: how many cache lines are still to fetch. */
    int64_t rows_ahead;
} Cursor;

/* Copies elements of the factors' dtype into dense rows of its lane. */
static void load_lanes(const Cursor *at, Matrix out, Matrix in, int64_t rows, int64_t columns)
{
    const Kernels *kernels = at->job->frame->kernels;
    DType dtype = at->matmul->b->dtype;
    int size = dtype_size(dtype);
    if (!kernels->decode[dtype]) {
        call_unary(kernels->copy[size], out, in, rows, columns);
        return;
    }
    if (in.column_stride != size) {
        Matrix staged = {at->worker.scratch + at->matmul->staging, columns * size, size};
        call_unary(kernels->copy[size], staged, in, rows, columns);
        in = staged;
    }
    call_unary(kernels->decode[dtype], out, in, rows, columns);
}

/* The rows of a packed panel are a whole number of vectors. */
static Matrix packed_panel(const Cursor *at, int64_t offset, int64_t width)
{
    const Matmul *matmul = at->matmul;
    char *panels = at->worker.scratch + matmul->packed_b;
    int64_t row_bytes = round_up(width * matmul->lane_bytes, at->job->frame->kernels->vector_bytes);
    return (Matrix){panels + offset * matmul->block_depth * matmul->lane_bytes, row_bytes,
                    matmul->lane_bytes};
}

static bool is_packed(const Cursor *at, int64_t width)
{
    int64_t odd_bytes =
        width * at->matmul->lane_bytes & (at->job->frame->kernels->vector_bytes - 1);
    return at->matmul->packs_b || odd_bytes != 0;
}

static void pack_b(const Cursor *at)
{
    int64_t depth = range_length(at->depth);
    for (int64_t offset = 0; offset < range_length(at->columns);
         offset += at->matmul->panel_columns) {
        int64_t width = min_int(at->matmul->panel_columns, range_length(at->columns) - offset);
        if (!is_packed(at, width))
            continue;
        Matrix panel = packed_panel(at, offset, width);
        /* Stale bits past the last column might be subnormal, and slow to multiply. */
        if (panel.row_stride != width * panel.column_stride)
            memset(panel.data, 0, (size_t)(depth * panel.row_stride));
        load_lanes(at, panel, matrix_at(at->b, at->depth.start, at->columns.start + offset), depth,
                   width);
    }
}

/* While one block is multiplied, each kernel call fetches a strip of the next: it comes from
 * memory, and packing it would otherwise wait. */
static void aim_prefetch(Cursor *at, GemmBlock *block)
{
    block->prefetch = block->b;
    block->prefetch_stride = 0;
    if (at->lines_ahead == 0)
        return;
    int64_t row = range_length(at->depth) - at->rows_ahead;
    block->prefetch = at->next_b.data + row * at->next_b.row_stride;
    block->prefetch_stride = at->next_b.row_stride;
    at->rows_ahead -= max_int(1, range_length(at->depth) / GEMM_PREFETCH_DEPTH);
    if (at->rows_ahead > 0)
        return;
    at->rows_ahead = range_length(at->depth);
    at->next_b.data += CACHE_LINE_BYTES;
    at->lines_ahead--;
}

static void multiply_rows(Cursor *at, Range rows, Matrix c)
{
    const Matmul *matmul = at->matmul;
    Matrix a = matrix_at(at->a, rows.start, at->depth.start);
    if (dtype_size(matmul->a->dtype) != matmul->lane_bytes) {
        Matrix decoded = {at->worker.scratch + matmul->decoded_a,
                          range_length(at->depth) * matmul->lane_bytes, matmul->lane_bytes};
        load_lanes(at, decoded, a, range_length(rows), range_length(at->depth));
        a = decoded;
    }
    GemmBlock block = {
        .a = a.data,
        .a_row_stride = a.row_stride,
        .a_depth_stride = a.column_stride,
        .c_stride = c.row_stride,
        .rows = (int)range_length(rows),
        .depth = range_length(at->depth),
        .accumulates = at->depth.start > 0,
    };
    for (int64_t offset = 0; offset < range_length(at->columns); offset += matmul->panel_columns) {
        block.columns = (int)min_int(matmul->panel_columns, range_length(at->columns) - offset);
        Matrix b = is_packed(at, block.columns)
                       ? packed_panel(at, offset, block.columns)
                       : matrix_at(at->b, at->depth.start, at->columns.start + offset);
        block.b = b.data;
        block.b_stride = b.row_stride;
        block.c = matrix_at(c, 0, offset).data;
        aim_prefetch(at, &block);
        matmul->gemm(&block);
    }
}

/* Where a band of the block's product is made. */
static Matrix band_matrix(const Cursor *at, Range band)
{
    const Matmul *matmul = at->matmul;
    if (matmul->direct)
        return matrix_at(factor_matrix(at->job->frame, matmul->direct, at->batch), band.start,
                         at->columns.start);
    Matrix kept = {at->worker.scratch + matmul->product, matmul->block_columns * matmul->lane_bytes,
                   matmul->lane_bytes};
    bool takes_turns = matmul->block_depth == matmul->depth;
    return takes_turns ? kept : matrix_at(kept, band.start - at->rows.start, 0);
}

static void multiply_band(Cursor *at, Range band)
{
    Matrix c = band_matrix(at, band);
    worker_poll();
    for (int64_t row = band.start; row < band.end; row += at->matmul->kernel_rows)
        multiply_rows(at, next_part(row, at->matmul->kernel_rows, band.end),
                      matrix_at(c, row - band.start, 0));
    if (!at->matmul->direct && at->depth.end == at->matmul->depth)
        tile_run_block(at->job, at->worker, at->batch, band, at->columns, c.data);
}

static void plan_prefetch(Cursor *at, int64_t last_column)
{
    const Matmul *matmul = at->matmul;
    bool goes_deeper = at->depth.end < matmul->depth;
    int64_t column = goes_deeper ? at->columns.start : at->columns.end;
    int64_t width = min_int(matmul->block_columns, last_column - column);
    bool has_dense_rows = at->b.column_stride == dtype_size(matmul->b->dtype);
    at->next_b = matrix_at(at->b, goes_deeper ? at->depth.end : 0, column);
    at->rows_ahead = range_length(at->depth);
    at->lines_ahead = 0;
    if (matmul->packs_b && has_dense_rows)
        at->lines_ahead = divide_up(width * at->b.column_stride, CACHE_LINE_BYTES);
}

static void multiply_block(Cursor *at, int64_t last_column)
{
    const Matmul *matmul = at->matmul;
    for (int64_t k = 0; k < matmul->depth; k += matmul->block_depth) {
        at->depth = next_part(k, matmul->block_depth, matmul->depth);
        pack_b(at);
        plan_prefetch(at, last_column);
        for (int64_t row = at->rows.start; row < at->rows.end; row += matmul->band_rows)
            multiply_band(at, next_part(row, matmul->band_rows, at->rows.end));
    }
}

static int64_t division_granule(const Matmul *matmul, const Kernels *kernels)
{
    if (matmul->division == DIVIDE_COLUMNS)
        return kernels->vector_bytes / matmul->lane_bytes;
    return matmul->division == DIVIDE_ROWS ? 2 : 1;
}

static void work(void *context, Worker worker)
{
    TileJob *job = context;
    const Matmul *matmul = job->prepared;
    Area area = tile_share(job->code, worker, matmul->division,
                           division_granule(matmul, job->frame->kernels));
    Cursor at = {job, matmul, worker};
    tile_begin(job, worker);
    for (at.batch = area.batches.start; at.batch < area.batches.end; at.batch++) {
        at.a = factor_matrix(job->frame, matmul->a, at.batch);
        at.b = factor_matrix(job->frame, matmul->b, at.batch);
        for (int64_t row = area.rows.start; row < area.rows.end; row += matmul->block_rows) {
            at.rows = next_part(row, matmul->block_rows, area.rows.end);
            for (int64_t column = area.columns.start; column < area.columns.end;
                 column += matmul->block_columns) {
                at.columns = next_part(column, matmul->block_columns, area.columns.end);
                multiply_block(&at, area.columns.end);
            }
        }
    }
}

static Status run(const Step *step, const void *prepared, const Frame *frame)
{
    (void)step;
    const Matmul *matmul = prepared;
    return tile_run_job(&(TileJob){matmul->code, frame, matmul}, matmul->workers, work);
}

static const Operand *direct_target(const Step *step)
{
    const TileProgram *program = step->tile;
    if (program->count != 2 || program->instructions[1].op != TILE_WRITE)
        return NULL;
    const Operand *target = &step->writes.items[program->instructions[1].operand];
    bool is_dense = target->strides[target->rank - 1] == 1 || target->dims[target->rank - 1] == 1;
    return is_dense && lane_dtype(target->dtype) == target->dtype ? target : NULL;
}

/* Dividing the rows makes each worker pack all of B. Dividing the columns makes each read all of
 * A. The smaller factor is the better one to repeat. */
static void divide_work(Matmul *matmul, const Loader *loader)
{
    const TileCode *code = matmul->code;
    double elements = (double)(code->batches * code->rows * code->columns);
    double products_per_cycle = 2.0 * loader->kernels->vector_bytes / matmul->lane_bytes;
    double cycles_each = (double)matmul->depth / products_per_cycle + code->cycles_per_element;
    int workers = matmul->workers = workers_for(loader->threads, elements * cycles_each);

    if (code->batches % workers == 0 || code->batches >= 8 * (int64_t)workers)
        matmul->division = DIVIDE_BATCHES;
    else if (code->rows >= code->columns || code->needs_whole_rows)
        matmul->division = DIVIDE_ROWS;
    else
        matmul->division = DIVIDE_COLUMNS;
}

static void choose_blocks(Matmul *matmul, const Kernels *kernels, int64_t packing_bytes)
{
    const TileCode *code = matmul->code;
    int64_t b_stride = operand_stride(matmul->b, -2);
    bool is_usable = operand_stride(matmul->b, -1) == matmul->lane_bytes &&
                     dtype_size(matmul->b->dtype) == matmul->lane_bytes;
    bool is_small = b_stride >= 0 && b_stride * matmul->depth <= UNPACKED_BYTES;
    /* Short of GEMM_ROWS, the kernel fetches ahead along B's own rows. */
    bool streams = is_usable && !is_small && code->rows <= MOST_UNPACKED_ROWS;
    matmul->packs_b = !is_usable || !(is_small || streams);
    matmul->kernel_rows = streams ? even_parts(code->rows, GEMM_ROWS - 1) : GEMM_ROWS;

    int64_t deepest = min_int(DEEPEST_BLOCK,
                              max_int(SHALLOWEST_BLOCK, packing_bytes / kernels->gemm_panel_bytes));
    int64_t whole_rows = round_up(code->columns, matmul->panel_columns);
    if (code->needs_whole_rows)
        deepest = min_int(deepest, max_int(SHALLOWEST_BLOCK,
                                           2 * packing_bytes / (whole_rows * matmul->lane_bytes)));
    matmul->block_depth = even_parts(matmul->depth, deepest);

    int64_t fitting = packing_bytes / (matmul->block_depth * matmul->lane_bytes);
    int64_t panels = max_int(1, min_int(fitting, WIDEST_BLOCK) / matmul->panel_columns);
    Area first = tile_share(code, (Worker){0, matmul->workers}, matmul->division,
                            division_granule(matmul, kernels));
    matmul->block_columns = min_int(first.columns.end, panels * matmul->panel_columns);
    if (code->needs_whole_rows)
        matmul->block_columns = code->columns;

    bool keeps_block = !matmul->direct && matmul->block_depth < matmul->depth;
    matmul->block_rows = keeps_block ? min_int(code->rows, TALLEST_KEPT_BLOCK) : code->rows;
    matmul->band_rows = round_up(divide_up(EPILOGUE_ELEMENTS, matmul->block_columns), GEMM_ROWS);
}

static void reserve_scratch(Matmul *matmul, Loader *loader)
{
    size_t used = matmul->code->scratch_bytes;
    int64_t column_bytes = matmul->block_depth * matmul->lane_bytes;
    int64_t product_rows =
        matmul->block_depth < matmul->depth ? matmul->block_rows : matmul->band_rows;
    bool decodes = dtype_size(matmul->a->dtype) != matmul->lane_bytes;
    matmul->packed_b =
        scratch_claim(&used, round_up(matmul->block_columns, matmul->panel_columns) * column_bytes);
    matmul->decoded_a = scratch_claim(&used, decodes ? GEMM_ROWS * column_bytes : 0);
    matmul->staging = scratch_claim(
        &used, decodes ? max_int(matmul->panel_columns, GEMM_ROWS) * column_bytes : 0);
    if (!matmul->direct)
        matmul->product =
            scratch_claim(&used, product_rows * matmul->block_columns * matmul->lane_bytes);
    loader_reserve_scratch(loader, used);
}

static const void *prepare(Loader *loader, const Step *step)
{
    Matmul *matmul = NEW(loader->arena, Matmul);
    matmul->a = &step->reads.items[step->reads.count - 2];
    matmul->b = matmul->a + 1;
    DType lane = lane_dtype(matmul->a->dtype);
    matmul->code = tile_assemble(loader, step);
    matmul->direct = direct_target(step);
    matmul->gemm = loader->kernels->lanes[lane].gemm;
    matmul->lane_bytes = dtype_size(lane);
    matmul->depth = matmul->a->dims[matmul->a->rank - 1];
    matmul->panel_columns = loader->kernels->gemm_panel_bytes / matmul->lane_bytes;

    divide_work(matmul, loader);
    choose_blocks(matmul, loader->kernels, step->params.items[0]);
    tile_lay_out(loader, matmul->code, matmul->block_columns);
    if (matmul->division == DIVIDE_ROWS)
        tile_keep_totals_private(matmul->code);
    reserve_scratch(matmul, loader);
    return matmul;
}

const Runner matmul_runner = {prepare, run};

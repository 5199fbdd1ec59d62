/* STEP_MATMUL on oneDNN, for bfloat16 where the CPU has dot products for it: they do twice the
 * work of float32's. Each worker makes blocks of the product, which then go to the tile program.
 *
 * One primitive serves all blocks, since a last one that would be short steps back to be whole. */
#include <stdatomic.h>

#include "ir/runtime/onednn.h"
#include "ir/runtime/tile/run.h"

enum {
    TALLEST_BLOCK = 256,
    WIDEST_BLOCK = 256,
    COLUMN_GRANULE = 64,
    /* Below these, rearranging B or calling the library costs more than the products save. */
    FEWEST_ROWS = 8,
    FEWEST_COLUMNS = 16,
    SHALLOWEST = 32,
    FEWEST_BLOCK_PRODUCTS = 1 << 18,
};

typedef struct Blocks {
    TileCode *code;
    const Operand *a;
    const Operand *b;
    Dnn *dnn;
    int workers;
    int64_t rows; /* Of one. */
    int64_t columns;
    size_t product; /* Offsets into a worker's scratch. */
    size_t library_scratch;
} Blocks;

typedef struct Job {
    TileJob tiles;
    atomic_bool has_failed;
} Job;

static char *factor_at(const Frame *frame, const Operand *factor, int64_t batch, int axis,
                       int64_t index)
{
    return operand_data(frame, factor) + operand_batch_offset(factor, batch) +
           index * operand_stride(factor, axis);
}

static void run_block(Job *job, Worker worker, int64_t batch, Range rows, Range columns)
{
    const Blocks *blocks = job->tiles.prepared;
    const Frame *frame = job->tiles.frame;
    int64_t row = rows.end - blocks->rows;
    int64_t column = columns.end - blocks->columns;
    Matrix product = {worker.scratch + blocks->product, blocks->columns * (int64_t)sizeof(float),
                      sizeof(float)};
    char *operands[] = {factor_at(frame, blocks->a, batch, -2, row),
                        factor_at(frame, blocks->b, batch, -1, column), product.data};
    if (dnn_run(blocks->dnn, worker.index, operands, worker.scratch + blocks->library_scratch))
        tile_run_block(&job->tiles, worker, batch, rows, columns,
                       matrix_at(product, rows.start - row, columns.start - column).data);
    else
        job->has_failed = true;
}

static void work(void *context, Worker worker)
{
    Job *job = context;
    const Blocks *blocks = job->tiles.prepared;
    const TileCode *code = blocks->code;
    int64_t down = divide_up(code->rows, blocks->rows);
    int64_t across = divide_up(code->columns, blocks->columns);
    Range share = worker_share(worker, code->batches * down * across, 1);
    tile_begin(&job->tiles, worker);
    for (int64_t i = share.start; i < share.end; i++)
        run_block(job, worker, i / across / down,
                  next_part(i / across % down * blocks->rows, blocks->rows, code->rows),
                  next_part(i % across * blocks->columns, blocks->columns, code->columns));
}

static Status run(const Step *step, const void *prepared, const Frame *frame)
{
    const Blocks *blocks = prepared;
    Job job = {{blocks->code, frame, blocks}};
    Status status = tile_run_job(&job.tiles, blocks->workers, work);
    return job.has_failed ? dnn_failure(step, frame->error) : status;
}

/* Each cut of the rows makes oneDNN rearrange B again, so the columns are cut first. */
static void choose_blocks(Blocks *blocks)
{
    const TileCode *code = blocks->code;
    int64_t down = divide_up(code->rows, TALLEST_BLOCK);
    int64_t across = code->needs_whole_rows ? 1 : divide_up(code->columns, WIDEST_BLOCK);
    int64_t most_across = code->needs_whole_rows ? 1 : code->columns / COLUMN_GRANULE;
    for (;;) {
        int64_t count = code->batches * down * across;
        if (count % blocks->workers == 0 || count >= 8 * (int64_t)blocks->workers)
            break;
        if (across < most_across)
            across++;
        else if (down < code->rows / FEWEST_ROWS)
            down++;
        else
            break;
    }
    blocks->rows = divide_up(code->rows, down);
    blocks->columns = min_int(code->columns, round_up(divide_up(code->columns, across), 16));
}

static bool is_worthwhile(const Step *step, const Operand *a, const Operand *b)
{
    int64_t rows = a->dims[a->rank - 2];
    int64_t depth = a->dims[a->rank - 1];
    int64_t columns = b->dims[b->rank - 1];
    bool has_capped_workspace = step->params.items[0] < MATMUL_PACKING_BYTES;
    return a->dtype == DTYPE_BFLOAT16 && !has_capped_workspace && rows >= FEWEST_ROWS &&
           columns >= FEWEST_COLUMNS && depth >= SHALLOWEST &&
           rows * depth >= FEWEST_BLOCK_PRODUCTS / columns && dnn_has_bfloat16_products();
}

static const void *prepare(Loader *loader, const Step *step)
{
    const Operand *a = &step->reads.items[step->reads.count - 2];
    if (!is_worthwhile(step, a, a + 1))
        return NULL;
    Blocks *blocks = NEW(loader->arena, Blocks);
    *blocks = (Blocks){tile_assemble(loader, step), a, a + 1};
    blocks->workers =
        workers_for(loader->threads, step->flops / (4 * loader->kernels->vector_bytes));
    choose_blocks(blocks);
    blocks->dnn = dnn_matmul(loader, blocks->a, blocks->b, blocks->rows, blocks->columns);
    if (!blocks->dnn)
        return NULL;

    tile_lay_out(loader, blocks->code, blocks->columns);
    tile_keep_totals_private(blocks->code);
    size_t used = blocks->code->scratch_bytes;
    blocks->product = scratch_claim(&used, blocks->rows * blocks->columns * (int64_t)sizeof(float));
    blocks->library_scratch = scratch_claim(&used, (int64_t)dnn_scratch_bytes(blocks->dnn));
    loader_reserve_scratch(loader, used);
    return blocks;
}

const Runner onednn_matmul_runner = {prepare, run};

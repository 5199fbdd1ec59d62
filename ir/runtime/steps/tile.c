/* STEP_TILE */
#include <stdlib.h>

#include "ir/runtime/stage.h"

enum {
    COLUMN_GRANULE = 64,
    LONGEST_SHARED_ROW_BYTES = 2 * CACHE_LINE_BYTES,
    MOST_PRIVATE_TOTALS = 16384
};

typedef struct TileStep {
    TileCode *code;
    int workers;
    Division division;
    int64_t granule;
    int64_t rows_at_once; /* Of each batch, before the next one's. */
} TileStep;

/* Whether the batches' rows alternate in memory, and so share cache lines. */
static bool interleaves_batches(const Step *step)
{
    FOR_EACH (write, step->writes) {
        if (write.rank > 2 && labs(operand_stride(&write, -3)) <
                                  min_int(operand_stride(&write, -2), LONGEST_SHARED_ROW_BYTES))
            return true;
    }
    return false;
}

static Division choose_division(const TileCode *code, int workers)
{
    if (divides_evenly(code->batches, workers) &&
        !(interleaves_batches(code->step) && divides_evenly(code->rows, workers)))
        return DIVIDE_BATCHES;
    bool has_many_totals =
        code->totals_slots.count > 0 && code->batches * code->columns > MOST_PRIVATE_TOTALS;
    if (divides_evenly(code->rows, workers) && !has_many_totals)
        return DIVIDE_ROWS;
    if (!code->needs_whole_rows && code->columns >= (int64_t)workers * COLUMN_GRANULE)
        return DIVIDE_COLUMNS;
    return code->batches >= code->rows ? DIVIDE_BATCHES : DIVIDE_ROWS;
}

static const void *prepare(Loader *loader, const Step *step)
{
    TileStep *prepared = NEW(loader->arena, TileStep);
    TileCode *code = prepared->code = tile_assemble(loader, step);
    double elements = (double)(code->batches * code->rows * code->columns);
    prepared->workers = workers_for(loader->threads, elements * code->cycles_per_element);
    prepared->division = choose_division(code, prepared->workers);
    prepared->granule = prepared->division == DIVIDE_COLUMNS ? COLUMN_GRANULE : 1;
    Area first =
        tile_share(code, (Worker){0, prepared->workers}, prepared->division, prepared->granule);
    tile_lay_out(loader, code, first.columns.end);
    prepared->rows_at_once = interleaves_batches(step) ? code->tile_rows : code->rows;
    if (prepared->division == DIVIDE_ROWS)
        tile_keep_totals_private(code);
    loader_reserve_scratch(loader, code->scratch_bytes);
    return prepared;
}

static void run_area(TileJob *job, Worker worker, Area area)
{
    int64_t height = ((const TileStep *)job->prepared)->rows_at_once;
    for (int64_t row = area.rows.start; row < area.rows.end; row += height) {
        for (int64_t batch = area.batches.start; batch < area.batches.end; batch++)
            tile_run_block(job, worker, batch, next_part(row, height, area.rows.end), area.columns,
                           NULL);
    }
}

static void work(void *context, Worker worker)
{
    TileJob *job = context;
    const TileStep *prepared = job->prepared;
    Area area = tile_share(job->code, worker, prepared->division, prepared->granule);
    tile_begin(job, worker);
    run_area(job, worker, area);
}

static Status run(const Step *step, const void *context, const Frame *frame)
{
    (void)step;
    const TileStep *prepared = context;
    int64_t granules = tile_granules(prepared->code, prepared->division, prepared->granule);
    return tile_run_job(&(TileJob){prepared->code, frame, prepared, granules}, prepared->workers,
                        work);
}

const Runner tile_runner = {prepare, run};

static const TileCode *code_of(const void *prepared)
{
    return ((const TileStep *)prepared)->code;
}

static void run_rows(TileJob *job, Worker worker, Range rows)
{
    while (rows.start < rows.end)
        run_area(job, worker, tile_take_rows(job->code, &rows));
}

const StageRunner tile_stage = {&tile_runner, code_of, NULL, tile_begin, run_rows};

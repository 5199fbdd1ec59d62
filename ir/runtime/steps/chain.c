/* A step with a feeder. Each worker takes its rows through all stages, a band at a time. */
#include "ir/plan/convolution.h"
#include "ir/runtime/stage.h"

typedef struct Stage {
    const StageRunner *runner;
    const void *prepared;
    const TileCode *code;
    size_t scratch; /* Offsets into a worker's scratch and into the shared one. */
    size_t shared;

    /* Its result, unless it is the last. */
    int band_buffer;
    int64_t row_bytes;
    size_t band;
} Stage;

/* The stages go from the last to the first, so that the last has the start of the scratch. */
typedef struct Chain {
    Stage stages[LONGEST_CHAIN];
    int count;
    int workers;
    int64_t rows;
    int64_t band_rows;
    int64_t line_pixels;
    bool mixes_lanes;
} Chain;

/* One worker's view of a stage. */
typedef struct Turn {
    Frame frame;
    TileJob job;
    Worker worker;
} Turn;

static Frame stage_frame(const Frame *frame, const Stage *stage)
{
    Frame own = *frame;
    own.shared += stage->shared;
    return own;
}

static void begin_turn(Turn *turn, const Stage *stage, const Frame *frame, Worker worker)
{
    turn->frame = stage_frame(frame, stage);
    turn->job = (TileJob){stage->code, &turn->frame, stage->prepared};
    turn->worker = (Worker){0, 1, worker.scratch + stage->scratch};
    stage->runner->begin(&turn->job, turn->worker);
}

static void run_band(const Chain *chain, Turn *turns, char *scratch, Range rows)
{
    for (int i = chain->count - 1; i >= 0; i--) {
        const Stage *stage = &chain->stages[i];
        if (i > 0) {
            Band band = {stage->band_buffer, scratch + stage->band - rows.start * stage->row_bytes};
            turns[i].frame.made = turns[i - 1].frame.taken = band;
        }
        stage->runner->run_rows(&turns[i].job, turns[i].worker, rows);
    }
}

/* A band ends with a batch if it can, since each batch has factors of its own, or else with a line
 * of an image. */
static Range next_band(const Chain *chain, int64_t start, int64_t end)
{
    Range band = next_part(start, chain->band_rows, end);
    const int64_t units[] = {chain->stages[0].code->rows, chain->line_pixels};
    for (int i = 0; i < COUNT_OF(units) && band.end < end; i++) {
        if (band.end - band.end % units[i] > start)
            return (Range){start, band.end - band.end % units[i]};
    }
    return band;
}

static void work(void *context, Worker worker)
{
    const TileJob *job = context;
    const Chain *chain = job->prepared;
    Turn turns[LONGEST_CHAIN];
    for (int i = 0; i < chain->count; i++)
        begin_turn(&turns[i], &chain->stages[i], job->frame, worker);
    Range share = worker_share(worker, chain->rows, 1);
    while (share.start < share.end) {
        Range band = next_band(chain, share.start, share.end);
        run_band(chain, turns, worker.scratch, band);
        share.start = band.end;
    }
}

static Status run(const Step *step, const void *prepared, const Frame *frame)
{
    (void)step;
    const Chain *chain = prepared;
    for (const Stage *stage = chain->stages; stage < chain->stages + chain->count; stage++) {
        Frame own = stage_frame(frame, stage);
        if (stage->runner->ready)
            stage->runner->ready(stage->prepared, &own);
    }
    TileJob job = {chain->stages[0].code, frame, chain, chain->mixes_lanes ? 0 : chain->rows};
    return tile_run_job(&job, chain->workers, work);
}

/* `scratch` and `shared` are how much of each the later stages have taken. */
static Stage prepare_stage(Loader *loader, const Step *step, size_t *scratch, size_t *shared)
{
    Loader before = *loader;
    loader->threads = 1;
    loader->scratch_bytes = loader->shared_bytes = 0;
    Stage stage = {step->kind == STEP_TILE     ? &tile_stage
                   : step->kind == STEP_MATMUL ? &matmul_stage
                                               : &conv_stage};
    stage.prepared = stage.runner->runner->prepare(loader, step);
    stage.code = stage.runner->code(stage.prepared);
    stage.scratch = scratch_claim(scratch, (int64_t)loader->scratch_bytes);
    stage.shared = scratch_claim(shared, (int64_t)loader->shared_bytes);
    before.cleanups = loader->cleanups;
    *loader = before;
    return stage;
}

static const void *prepare(Loader *loader, const Step *step)
{
    Chain *chain = NEW(loader->arena, Chain);
    size_t scratch = 0;
    size_t shared = 0;
    chain->band_rows = step->feed.rows;
    chain->stages[chain->count++] = prepare_stage(loader, step, &scratch, &shared);
    while (step->feed.step) {
        Step feeder = step_feeder(step);
        step = arena_copy(loader->arena, &feeder, sizeof feeder);
        Stage *stage = &chain->stages[chain->count++];
        *stage = prepare_stage(loader, step, &scratch, &shared);
        stage->band_buffer = step->writes.items->buffer;
        stage->row_bytes = stage->code->columns * dtype_size(step->writes.items->dtype);
        stage->band = scratch_claim(&scratch, chain->band_rows * stage->row_bytes);
    }
    chain->line_pixels = step->kind == STEP_CONV ? step_convolution(step).out[2] : 1;
    for (int i = 0; i < chain->count; i++)
        chain->mixes_lanes |= chain->stages[i].code->mixes_lanes;
    chain->rows = chain->stages[0].code->batches * chain->stages[0].code->rows;
    chain->workers = loader->threads;
    loader_reserve_scratch(loader, scratch);
    loader_reserve_shared(loader, shared);
    return chain;
}

const Runner chain_runner = {prepare, run};

#include "ir/runtime/parallel.h"

#include <omp.h>

#include "ir/runtime/team.h"

/* Starting the team, and moving data between its caches, costs a thread about this much. */
enum {
    CYCLES_WORTH_A_THREAD = 15000
};

int workers_for(int threads, double cycles)
{
    double worthwhile = cycles / CYCLES_WORTH_A_THREAD;
    return worthwhile >= threads ? threads : (int)max_int(1, (int64_t)worthwhile);
}

typedef struct Shift {
    const Frame *frame;
    void (*work)(void *job, Worker worker);
    void *job;
    Worker worker;
    unsigned polls;
} Shift;

static _Thread_local Shift *interruptible;

void worker_poll(void)
{
    enum {
        POLLS_BETWEEN_CHECKS = 64
    };
    if (!interruptible || ++interruptible->polls % POLLS_BETWEEN_CHECKS != 0)
        return;
    const Frame *frame = interruptible->frame;
    Interruption *interruption = frame->interruption;
    Status status;
#pragma omp critical(interruption)
    {
        if (interruption->status == STATUS_OK)
            interruption->status = deadline_check(interruption->deadline, frame->error);
        status = interruption->status;
    }
    if (status != STATUS_OK)
        bail(status, "interrupted");
}

static void work_shift(void *context)
{
    const Shift *shift = context;
    shift->work(shift->job, shift->worker);
}

static void run_interruptibly(Shift shift)
{
    Error unwound; /* The frame's has the reason. */
    interruptible = &shift;
    attempt(work_shift, &shift, &unwound);
    interruptible = NULL;
}

static inline void run_worker(const Frame *frame, void (*work)(void *job, Worker worker), void *job,
                              int index, int count)
{
    Worker worker = {index, count, frame->scratch + (size_t)index * frame->scratch_stride};
    if (frame->interruption)
        run_interruptibly((Shift){frame, work, job, worker});
    else
        work(job, worker);
}

void run_workers(const Frame *frame, int count, void (*work)(void *job, Worker worker), void *job)
{
    if (count == 1) {
        run_worker(frame, work, job, 0, 1);
        return;
    }
    team_spread(frame->threads);
    /* Always the whole team: OpenMP ends the threads that a smaller one leaves out. */
#pragma omp parallel num_threads(frame->threads)
    for (int index = omp_get_thread_num(); index < count; index += omp_get_num_threads())
        run_worker(frame, work, job, index, count);
}

Range worker_share(Worker worker, int64_t total, int64_t granule)
{
    int64_t granules = divide_up(total, granule);
    int64_t start = divide_up(granules * worker.index, worker.count) * granule;
    int64_t end = divide_up(granules * (worker.index + 1), worker.count) * granule;
    return (Range){min_int(start, total), min_int(end, total)};
}

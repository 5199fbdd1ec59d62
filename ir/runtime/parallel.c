#include "ir/runtime/parallel.h"

#include <omp.h>

#include "ir/runtime/team.h"

/* Starting the team, and moving data between its caches, costs a thread about this much. */
static const double CYCLES_WORTH_A_THREAD = 15000;

int workers_for(int threads, double cycles)
{
    double worthwhile = cycles / CYCLES_WORTH_A_THREAD;
    return worthwhile >= threads ? threads : (int)max_int(1, (int64_t)worthwhile);
}

void run_workers(const Frame *frame, int count, void (*work)(void *job, Worker worker), void *job)
{
    if (count == 1) {
        work(job, (Worker){0, 1, frame->scratch});
        return;
    }
    team_spread(frame->threads);
    /* Always the whole team: OpenMP ends the threads that a smaller one leaves out. */
#pragma omp parallel num_threads(frame->threads)
    for (int index = omp_get_thread_num(); index < count; index += omp_get_num_threads())
        work(job, (Worker){index, count, frame->scratch + (size_t)index * frame->scratch_stride});
}

Range worker_share(Worker worker, int64_t total, int64_t granule)
{
    int64_t granules = divide_up(total, granule);
    int64_t start = divide_up(granules * worker.index, worker.count) * granule;
    int64_t end = divide_up(granules * (worker.index + 1), worker.count) * granule;
    return (Range){min_int(start, total), min_int(end, total)};
}

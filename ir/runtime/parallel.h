/* Shares a step among the threads of the OpenMP team. Shares are fixed, so that a thread tends to
 * read what it wrote in the step before, and a rerun adds in the same order. */
#ifndef GRAPHKILN_IR_RUNTIME_PARALLEL_H
#define GRAPHKILN_IR_RUNTIME_PARALLEL_H

#include "ir/runtime/runner.h"

typedef struct Worker {
    int index;
    int count;
    char *scratch;
} Worker;

typedef struct Range {
    int64_t start;
    int64_t end;
} Range;

/* How many threads are worth starting for work that would take one of them this many cycles. */
int workers_for(int threads, double cycles);

/* Calls `work` once for each of `count` workers, and waits for them. */
void run_workers(const Frame *frame, int count, void (*work)(void *job, Worker worker), void *job);

/* A worker's part of [0, total). It starts at a multiple of `granule`, and may be empty. */
Range worker_share(Worker worker, int64_t total, int64_t granule);

#endif

#include "ir/runtime/team.h"

#include <omp.h>
#include <sched.h>
#include <stdbool.h>

typedef struct Team {
    int threads;
    bool is_bound;
    cpu_set_t allowed;
    int home; /* The first thread's processor. */
} Team;

static _Thread_local Team team;

static int nth_processor(const cpu_set_t *allowed, int n)
{
    int processor = 0;
    while (!CPU_ISSET(processor, allowed) || n-- > 0)
        processor++;
    return processor;
}

/* Placement is only a matter of speed, so a refusal is no error. */
static void bind_to(int processor)
{
    cpu_set_t only;
    CPU_ZERO(&only);
    CPU_SET(processor, &only);
    sched_setaffinity(0, sizeof only, &only);
}

static void form_team(Team *formed, int threads)
{
    formed->threads = threads;
    formed->is_bound = sched_getaffinity(0, sizeof formed->allowed, &formed->allowed) == 0 &&
                       CPU_COUNT(&formed->allowed) == threads;
    if (!formed->is_bound)
        return;
    formed->home = nth_processor(&formed->allowed, 0);
#pragma omp parallel num_threads(threads)
    if (omp_get_thread_num() > 0)
        bind_to(nth_processor(&formed->allowed, omp_get_thread_num()));
}

void team_spread(int threads)
{
    if (team.threads != threads)
        form_team(&team, threads);
    if (!team.is_bound || sched_getcpu() == team.home)
        return;
    bind_to(team.home);
    sched_setaffinity(0, sizeof team.allowed, &team.allowed);
}

#include "ir/runtime/balance.h"

#include <math.h>

/* A step of this length, or a longer one, moves the estimates as far as any step can. */
static const double TELLING_SECONDS = 100e-6;
static const double LARGEST_MOVE = 0.2;
/* A thread that was interrupted looks slower than it is. Speeds are relative to the mean. */
static const double SLOWEST = 0.6;
static const double FASTEST = 1.4;
/* Moving a cut moves data between caches, so it is not done for less of an even share than this. */
static const double SLACK = 0.025;

typedef struct Pacer {
    double part;
    double seconds;
    double speed;
    char apart[128]; /* From the next thread's. */
} Pacer;

struct Balance {
    int threads;
    Pacer *pacers;
    double *cuts;
};

Balance *balance_new(Arena *arena, int threads)
{
    Balance *balance = NEW(arena, Balance);
    *balance = (Balance){threads, NEW_ARRAY(arena, Pacer, threads + 1) + 1,
                         NEW_ARRAY(arena, double, threads + 1)};
    for (int i = 0; i < threads; i++) {
        balance->pacers[i].speed = 1;
        balance->cuts[i + 1] = (double)(i + 1) / threads;
    }
    return balance;
}

const double *balance_cuts(const Balance *balance)
{
    return balance->cuts;
}

void balance_report(Balance *balance, int thread, double part, double seconds)
{
    balance->pacers[thread].part = part;
    balance->pacers[thread].seconds = seconds;
}

static void move_cuts(Balance *balance)
{
    double total = 0;
    for (int i = 0; i < balance->threads; i++)
        total += balance->pacers[i].speed;
    double cut = 0;
    for (int i = 1; i < balance->threads; i++) {
        cut += balance->pacers[i - 1].speed / total;
        if (fabs(cut - balance->cuts[i]) * balance->threads > SLACK)
            balance->cuts[i] = cut;
    }
}

void balance_adjust(Balance *balance)
{
    Pacer *end = balance->pacers + balance->threads;
    double mean_rate = 0;
    for (const Pacer *pacer = balance->pacers; pacer < end; pacer++) {
        if (pacer->part == 0 || pacer->seconds <= 0)
            return;
        mean_rate += pacer->part / pacer->seconds / balance->threads;
    }
    double weight = LARGEST_MOVE * fmin(1, balance->pacers[0].seconds / TELLING_SECONDS);
    for (Pacer *pacer = balance->pacers; pacer < end; pacer++) {
        double seen = fmax(SLOWEST, fmin(FASTEST, pacer->part / pacer->seconds / mean_rate));
        pacer->speed += weight * (seen - pacer->speed);
    }
    move_cuts(balance);
}

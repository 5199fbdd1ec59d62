/* How the cuts follow the threads' speeds. The times here are made up. */
#include "ir/runtime/balance.h"

#include "ir/runtime/parallel.h"
#include "tests/support/suite.h"

enum {
    THREADS = 3,
    STEPS_TO_SETTLE = 100
};

static const double LONG_STEP_SECONDS = 1e-3;

static double share_of(const Balance *balance, int thread)
{
    return balance_cuts(balance)[thread + 1] - balance_cuts(balance)[thread];
}

static void take_steps(Balance *balance, const double *speeds, int count, double seconds)
{
    for (int step = 0; step < count; step++) {
        for (int thread = 0; thread < THREADS; thread++) {
            double share = share_of(balance, thread);
            balance_report(balance, thread, share, seconds * share / speeds[thread]);
        }
        balance_adjust(balance);
    }
}

static void assert_even(const Balance *balance)
{
    for (int cut = 0; cut <= THREADS; cut++)
        ck_assert_double_eq(balance_cuts(balance)[cut], (double)cut / THREADS);
}

START_TEST(shares_settle_in_proportion_to_speed)
{
    static const double speeds[][THREADS] = {{0.4, 0.35, 0.25}, {0.25, 0.4, 0.35}};
    Arena arena = {0};
    Balance *balance = balance_new(&arena, THREADS);
    for (int phase = 0; phase < COUNT_OF(speeds); phase++) {
        take_steps(balance, speeds[phase], STEPS_TO_SETTLE, LONG_STEP_SECONDS);
        for (int thread = 0; thread < THREADS; thread++)
            ck_assert_double_eq_tol(share_of(balance, thread), speeds[phase][thread], 0.02);
    }
    arena_free(&arena);
}

START_TEST(a_stalled_thread_keeps_a_share)
{
    Arena arena = {0};
    Balance *balance = balance_new(&arena, THREADS);
    take_steps(balance, (double[]){1, 1e-9, 1}, STEPS_TO_SETTLE, LONG_STEP_SECONDS);
    ck_assert_double_gt(share_of(balance, 1), 0.15);
    ck_assert_double_lt(share_of(balance, 1), 0.2);
    ck_assert_double_eq(balance_cuts(balance)[0], 0);
    ck_assert_double_eq(balance_cuts(balance)[THREADS], 1);
    arena_free(&arena);
}

START_TEST(weak_evidence_moves_no_cut)
{
    static const double uneven[THREADS] = {2, 1, 1};
    Arena arena = {0};
    Balance *balance = balance_new(&arena, THREADS);
    take_steps(balance, (double[]){1.01, 1, 0.99}, STEPS_TO_SETTLE, LONG_STEP_SECONDS);
    assert_even(balance);
    take_steps(balance, uneven, 1, 1e-6);
    assert_even(balance);
    take_steps(balance, uneven, STEPS_TO_SETTLE, 0);
    assert_even(balance);
    arena_free(&arena);
}

START_TEST(shares_cover_the_work_once)
{
    static const double cuts[THREADS + 1] = {0, 0.05, 0.61, 1};
    int64_t granule = _i + 1;
    for (int64_t total = 0; total < 50; total++) {
        int64_t covered = 0;
        for (int thread = 0; thread < THREADS; thread++) {
            Range share = worker_share((Worker){thread, THREADS, .cuts = cuts}, total, granule);
            ck_assert_int_eq(share.start, covered);
            ck_assert_int_ge(share.end, share.start);
            ck_assert(share.end % granule == 0 || share.end == total);
            covered = share.end;
        }
        ck_assert_int_eq(covered, total);
    }
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, shares_settle_in_proportion_to_speed);
    tcase_add_test(tests, a_stalled_thread_keeps_a_share);
    tcase_add_test(tests, weak_evidence_moves_no_cut);
    tcase_add_loop_test(tests, shares_cover_the_work_once, 0, 4);
}

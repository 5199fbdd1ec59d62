#include "ir/passes/pack.h"

#include <stdlib.h>

#include "ir/plan/storage.h"
#include "tests/support/suite.h"

enum {
    LINE = 64
};

static bool collide(const Allocation *x, const Allocation *y)
{
    return x->first <= y->last && y->first <= x->last && x->offset < y->offset + y->bytes &&
           y->offset < x->offset + x->bytes;
}

static int64_t most_live(const Allocation *allocations, int count)
{
    int64_t most = 0;
    for (int i = 0; i < count; i++) {
        int64_t live = 0;
        for (const Allocation *other = allocations; other < allocations + count; other++)
            live += other->first <= allocations[i].first && allocations[i].first <= other->last
                        ? other->bytes
                        : 0;
        most = live > most ? live : most;
    }
    return most;
}

static int count_faults(const Allocation *allocations, int count, int64_t spanned)
{
    int faults = 0;
    for (const Allocation *x = allocations; x < allocations + count; x++) {
        faults += x->offset % alignment_for(x->bytes) != 0 || x->offset + x->bytes > spanned;
        for (const Allocation *y = allocations; y < x; y++)
            faults += collide(x, y);
    }
    return faults;
}

START_TEST(random_lifetimes_never_collide_and_pack_tightly)
{
    enum {
        ROUNDS = 40,
        COUNT = 150
    };
    unsigned seed = 1;
    double waste = 0;
    Arena arena = {0};
    for (int round = 0; round < ROUNDS; round++) {
        Allocation allocations[COUNT];
        for (int i = 0; i < COUNT; i++) {
            int length = rand_r(&seed) % 4 ? rand_r(&seed) % 4 : rand_r(&seed) % (COUNT - i);
            int64_t bytes = (int64_t)(1 + rand_r(&seed) % 3) << rand_r(&seed) % 14;
            allocations[i] = (Allocation){i, i + length, padded_bytes(bytes)};
        }
        int64_t spanned = pack_allocations(&arena, allocations, COUNT, 2 * COUNT);
        ck_assert_int_eq(count_faults(allocations, COUNT, spanned), 0);
        waste += (double)spanned / (double)most_live(allocations, COUNT) - 1;
    }
    ck_assert_double_lt(waste / ROUNDS, 0.02);
    arena_free(&arena);
}

/* In a chain two are live at once; in a stack, as in training, all of them. */
START_TEST(long_chains_and_deep_stacks_pack_perfectly)
{
    enum {
        COUNT = 100000
    };
    Arena arena = {0};
    Allocation *allocations = NEW_ARRAY(&arena, Allocation, COUNT);
    for (int i = 0; i < COUNT; i++)
        allocations[i] = (Allocation){i, i + 1, LINE};
    ck_assert_int_eq(pack_allocations(&arena, allocations, COUNT, COUNT + 1), 2 * (int64_t)LINE);
    for (int i = 0; i < COUNT; i++)
        allocations[i] = (Allocation){i, 2 * COUNT - 1 - i, LINE};
    ck_assert_int_eq(pack_allocations(&arena, allocations, COUNT, 2 * COUNT),
                     COUNT * (int64_t)LINE);
    arena_free(&arena);
}

/* Every other block lives on, which leaves more holes than one list of ranges may hold. */
START_TEST(a_fragmented_arena_stays_sound)
{
    enum {
        COUNT = 6000
    };
    Arena arena = {0};
    Allocation *allocations = NEW_ARRAY(&arena, Allocation, COUNT);
    for (int i = 0; i < COUNT; i++) {
        bool is_late = i >= 5000;
        allocations[i] = (Allocation){is_late, is_late ? 1 : i % 2, (int64_t)(COUNT - i) * LINE};
    }
    int64_t spanned = pack_allocations(&arena, allocations, COUNT, 2);
    ck_assert_int_eq(count_faults(allocations, COUNT, spanned), 0);
    arena_free(&arena);
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, random_lifetimes_never_collide_and_pack_tightly);
    tcase_add_test(tests, long_chains_and_deep_stacks_pack_perfectly);
    tcase_add_test(tests, a_fragmented_arena_stays_sound);
}

#include "ir/core/spares.h"

#include <stdlib.h>

#include "ir/core/memory.h"
#include "tests/support/suite.h"

enum {
    BLOCK_BYTES = 64 << 10
};

START_TEST(no_more_are_kept_than_allowed)
{
    spares_allow((size_t)2 * BLOCK_BYTES);
    for (int i = 0; i < 3; i++)
        spares_give(malloc(BLOCK_BYTES), BLOCK_BYTES);
    ck_assert_ptr_null(spares_take(BLOCK_BYTES / 2));
    for (int i = 0; i < 3; i++) {
        void *spare = spares_take(BLOCK_BYTES);
        ck_assert_int_eq(spare != NULL, i < 2);
        free(spare);
    }
    spares_allow(0);
}

START_TEST(the_oldest_make_room_for_any_size)
{
    spares_allow((size_t)3 * BLOCK_BYTES);
    for (size_t extra = 1; extra <= 3; extra++)
        spares_give(malloc(BLOCK_BYTES + extra), BLOCK_BYTES + extra);
    for (size_t extra = 0; extra <= 3; extra++) {
        void *spare = spares_take(BLOCK_BYTES + extra);
        ck_assert_int_eq(spare != NULL, extra >= 2);
        free(spare);
    }
    spares_allow(0);
}

START_TEST(a_spare_is_charged_only_while_it_is_used)
{
    spares_allow(BLOCK_BYTES);
    void *first = memory_alloc(BLOCK_BYTES);
    uintptr_t address = (uintptr_t)first;
    memory_free(first);
    ck_assert_uint_eq(memory_in_use(), 0);

    memory_set_limit(BLOCK_BYTES / 2);
    ck_assert_ptr_null(memory_alloc(BLOCK_BYTES));
    memory_set_limit(SIZE_MAX);
    void *second = memory_alloc(BLOCK_BYTES);
    ck_assert_uint_eq((uintptr_t)second, address);
    ck_assert_uint_ge(memory_in_use(), BLOCK_BYTES);

    memory_free(second);
    spares_free_all();
    ck_assert_ptr_null(spares_take(BLOCK_BYTES));
    spares_allow(0);
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, no_more_are_kept_than_allowed);
    tcase_add_test(tests, the_oldest_make_room_for_any_size);
    tcase_add_test(tests, a_spare_is_charged_only_while_it_is_used);
}

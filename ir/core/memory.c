#include "ir/core/memory.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>

enum {
    HUGE_PAGE_BYTES = 2 << 20,
    PAGE_BYTES = 4096
};

/* Sits just below each block. */
typedef struct Header {
    void *allocation;
    size_t charged;
} Header;

static atomic_size_t limit = SIZE_MAX / 2;
static atomic_size_t in_use;

void memory_set_limit(size_t bytes)
{
    limit = bytes < SIZE_MAX / 2 ? bytes : SIZE_MAX / 2;
}

size_t memory_limit(void)
{
    return limit;
}

size_t memory_in_use(void)
{
    return in_use;
}

bool memory_charge(size_t bytes)
{
    size_t before = in_use;
    do {
        if (bytes > limit || before > limit - bytes)
            return false;
    } while (!atomic_compare_exchange_weak(&in_use, &before, before + bytes));
    return true;
}

void memory_refund(size_t bytes)
{
    in_use -= bytes;
}

static char *align_up(char *address, size_t alignment)
{
    return address + (-(uintptr_t)address & (alignment - 1));
}

/* Huge pages spare large tensors most of their page faults and TLB misses. It is only advice. */
static void prefer_huge_pages(char *block, size_t bytes)
{
    if (bytes >= 2 * (size_t)HUGE_PAGE_BYTES)
        madvise(align_up(block, PAGE_BYTES), bytes - PAGE_BYTES, MADV_HUGEPAGE);
}

void *memory_alloc(size_t bytes)
{
    size_t charged = bytes + sizeof(Header) + MEMORY_ALIGNMENT;
    if (charged < bytes || !memory_charge(charged))
        return NULL;
    char *allocation = malloc(charged);
    if (!allocation) {
        memory_refund(charged);
        return NULL;
    }
    char *block = align_up(allocation + sizeof(Header), MEMORY_ALIGNMENT);
    prefer_huge_pages(block, bytes);
    ((Header *)block)[-1] = (Header){allocation, charged};
    return block;
}

void memory_free(void *block)
{
    if (!block)
        return;
    Header header = ((Header *)block)[-1];
    memory_refund(header.charged);
    free(header.allocation);
}

Status memory_refusal(Error *error, size_t bytes)
{
    fail(error, STATUS_OUT_OF_MEMORY,
         "no room for %zu more bytes: %zu are in use and the memory limit is %zu (--max-memory)",
         bytes, memory_in_use(), memory_limit());
    error_add_text(error, "flag", "--max-memory");
    return error->status;
}

#include "ir/core/memory.h"

#include <sanitizer/asan_interface.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "ir/core/spares.h"

enum {
    HUGE_PAGE_BYTES = 2 << 20
};

/* Sits just below each block. */
typedef struct Header {
    void *allocation;
    size_t bytes;
} Header;

static const size_t OVERHEAD_BYTES = sizeof(Header) + MEMORY_ALIGNMENT;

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

/* The padding before a huge page is never touched, and so is not charged. */
static size_t alignment_for(size_t bytes)
{
    return bytes > 0 && bytes % HUGE_PAGE_BYTES == 0 ? HUGE_PAGE_BYTES : MEMORY_ALIGNMENT;
}

/* Huge pages spare large blocks most of their page faults and TLB misses. It is only advice. */
static void prefer_huge_pages(char *block, size_t bytes)
{
    char *first = align_up(block, HUGE_PAGE_BYTES);
    size_t skipped = (size_t)(first - block);
    if (bytes >= skipped + HUGE_PAGE_BYTES)
        madvise(first, (bytes - skipped) / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES, MADV_HUGEPAGE);
}

void *memory_alloc(size_t bytes)
{
    size_t charged = bytes + OVERHEAD_BYTES;
    if (charged < bytes || !memory_charge(charged))
        return NULL;
    size_t alignment = alignment_for(bytes);
    char *allocation = spares_take(bytes);
    if (!allocation)
        allocation = malloc(sizeof(Header) + alignment + bytes);
    if (!allocation) {
        memory_refund(charged);
        return NULL;
    }
    char *block = align_up(allocation + sizeof(Header), alignment);
    prefer_huge_pages(block, bytes);
    ((Header *)block)[-1] = (Header){allocation, bytes};
    return block;
}

void memory_free(void *block)
{
    if (!block)
        return;
    Header header = ((Header *)block)[-1];
    memory_refund(header.bytes + OVERHEAD_BYTES);
    ASAN_UNPOISON_MEMORY_REGION(block, header.bytes); /* An arena poisons what it has not used. */
    spares_give(header.allocation, header.bytes);
}

Status memory_refusal(Error *error, size_t bytes)
{
    fail(error, STATUS_OUT_OF_MEMORY,
         "no room for %zu more bytes: %zu are in use and the memory limit is %zu (--max-memory)",
         bytes, memory_in_use(), memory_limit());
    error_add_text(error, "flag", "--max-memory");
    return error->status;
}

#include "ir/core/spares.h"

#include <pthread.h>
#include <sanitizer/asan_interface.h>
#include <stdlib.h>
#include <string.h>

enum {
    SMALLEST_BYTES = 8 << 10,
    MOST_SPARES = 128
};

typedef struct Spare {
    void *allocation;
    size_t bytes;
} Spare;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static Spare spares[MOST_SPARES]; /* The oldest is first. */
static int spare_count;
static size_t kept_bytes;
static size_t allowed_bytes;

void spares_allow(size_t most_bytes)
{
    allowed_bytes = most_bytes;
}

static bool may_keep(size_t bytes)
{
    return bytes >= SMALLEST_BYTES && bytes <= allowed_bytes;
}

static void *remove_spare(int index)
{
    Spare spare = spares[index];
    spare_count--;
    memmove(spares + index, spares + index + 1, (size_t)(spare_count - index) * sizeof spare);
    kept_bytes -= spare.bytes;
    ASAN_UNPOISON_MEMORY_REGION(spare.allocation, spare.bytes);
    return spare.allocation;
}

void *spares_take(size_t bytes)
{
    if (!may_keep(bytes))
        return NULL;
    pthread_mutex_lock(&mutex);
    int index = spare_count - 1;
    while (index >= 0 && spares[index].bytes != bytes)
        index--;
    void *allocation = index >= 0 ? remove_spare(index) : NULL;
    pthread_mutex_unlock(&mutex);
    return allocation;
}

void spares_give(void *allocation, size_t bytes)
{
    if (!may_keep(bytes)) {
        free(allocation);
        return;
    }
    ASAN_POISON_MEMORY_REGION(allocation, bytes);
    pthread_mutex_lock(&mutex);
    while (spare_count == MOST_SPARES || kept_bytes + bytes > allowed_bytes)
        free(remove_spare(0));
    spares[spare_count++] = (Spare){allocation, bytes};
    kept_bytes += bytes;
    pthread_mutex_unlock(&mutex);
}

void spares_free_all(void)
{
    pthread_mutex_lock(&mutex);
    while (spare_count > 0)
        free(remove_spare(spare_count - 1));
    pthread_mutex_unlock(&mutex);
}

#include "ir/core/spares.h"

#include <pthread.h>
#include <sanitizer/asan_interface.h>
#include <stdlib.h>

enum {
    SMALLEST_BYTES = 8 << 10,
    SIZE_CLASSES = 64
};

typedef struct Spare {
    struct Spare *next;
} Spare;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static Spare *by_size[SIZE_CLASSES];
static size_t kept_bytes;
static size_t allowed_bytes;

void spares_allow(size_t most_bytes)
{
    allowed_bytes = most_bytes;
}

/* NULL for a size that is not kept. */
static Spare **list_of(size_t bytes)
{
    bool is_kept = bytes >= SMALLEST_BYTES && bytes <= allowed_bytes && (bytes & (bytes - 1)) == 0;
    return is_kept ? &by_size[__builtin_ctzll(bytes)] : NULL;
}

void *spares_take(size_t bytes)
{
    Spare **list = list_of(bytes);
    if (!list)
        return NULL;
    pthread_mutex_lock(&mutex);
    Spare *spare = *list;
    if (spare) {
        *list = spare->next;
        kept_bytes -= bytes;
        ASAN_UNPOISON_MEMORY_REGION(spare, bytes);
    }
    pthread_mutex_unlock(&mutex);
    return spare;
}

static bool keep(Spare **list, Spare *spare, size_t bytes)
{
    pthread_mutex_lock(&mutex);
    bool has_room = kept_bytes + bytes <= allowed_bytes;
    if (has_room) {
        spare->next = *list;
        *list = spare;
        kept_bytes += bytes;
        ASAN_POISON_MEMORY_REGION(spare + 1, bytes - sizeof *spare);
    }
    pthread_mutex_unlock(&mutex);
    return has_room;
}

void spares_give(void *allocation, size_t bytes)
{
    Spare **list = list_of(bytes);
    if (!list || !keep(list, allocation, bytes))
        free(allocation);
}

void spares_free_all(void)
{
    for (size_t bytes = SMALLEST_BYTES; bytes <= allowed_bytes; bytes *= 2) {
        for (void *spare = spares_take(bytes); spare; spare = spares_take(bytes))
            free(spare);
    }
}

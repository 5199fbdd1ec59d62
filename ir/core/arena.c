#include "ir/core/arena.h"

#include <limits.h>
#include <sanitizer/asan_interface.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "ir/core/memory.h"

enum {
    ALIGNMENT = 16,
    FIRST_CHUNK_BYTES = 8 << 10,
    LARGEST_CHUNK_BYTES = 1 << 20
};

typedef struct ArenaChunk {
    struct ArenaChunk *older;
    size_t bytes;
    _Alignas(ALIGNMENT) char space[];
} ArenaChunk;

static bool add_chunk(Arena *arena, size_t needed)
{
    size_t bytes = arena->newest ? 2 * arena->newest->bytes : FIRST_CHUNK_BYTES;
    if (bytes > LARGEST_CHUNK_BYTES)
        bytes = LARGEST_CHUNK_BYTES;
    if (bytes < needed)
        bytes = needed;
    ArenaChunk *chunk = memory_alloc(sizeof *chunk + bytes);
    if (!chunk)
        return false;
    chunk->older = arena->newest;
    chunk->bytes = bytes;
    ASAN_POISON_MEMORY_REGION(chunk->space, bytes);
    *arena = (Arena){chunk, chunk->space, chunk->space + bytes};
    return true;
}

void *arena_try_alloc(Arena *arena, size_t bytes)
{
    if (bytes > SIZE_MAX / 2)
        return NULL;
    size_t padded = (bytes + ALIGNMENT - 1) & ~(size_t)(ALIGNMENT - 1);
    bool fits = arena->newest && padded <= (size_t)(arena->end - arena->next);
    if (!fits && !add_chunk(arena, padded))
        return NULL;
    void *block = arena->next;
    arena->next += padded;
    ASAN_UNPOISON_MEMORY_REGION(block, bytes);
    return block;
}

static void *alloc_or_bail(Arena *arena, size_t bytes)
{
    void *block = arena_try_alloc(arena, bytes);
    if (!block) {
        memory_refusal(attempt_error(), bytes);
        bail_again();
    }
    return block;
}

void *arena_alloc(Arena *arena, size_t bytes)
{
    return memset(alloc_or_bail(arena, bytes), 0, bytes);
}

void *arena_copy(Arena *arena, const void *source, size_t bytes)
{
    void *block = alloc_or_bail(arena, bytes);
    return bytes ? memcpy(block, source, bytes) : block;
}

char *arena_text(Arena *arena, const char *text)
{
    return arena_copy(arena, text, strlen(text) + 1);
}

char *arena_format(Arena *arena, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
    va_end(arguments);

    char *text = alloc_or_bail(arena, size);
    va_start(arguments, format);
    vsnprintf(text, size, format, arguments);
    va_end(arguments);
    return text;
}

void arena_rewind(Arena *arena, Arena mark)
{
    while (arena->newest != mark.newest) {
        ArenaChunk *chunk = arena->newest;
        arena->newest = chunk->older;
        memory_free(chunk);
    }
    *arena = mark;
    ASAN_POISON_MEMORY_REGION(mark.next, (size_t)(mark.end - mark.next));
}

void arena_free(Arena *arena)
{
    arena_rewind(arena, (Arena){0});
}

void *vec_grow(Arena *arena, const void *items, int count, int *capacity, size_t item_size)
{
    if (count > INT_MAX / 2)
        bail(STATUS_TOO_LARGE, "a list cannot grow past %d items", count);
    int larger = count < 2 ? count + 1 : 2 * count;
    void *moved = alloc_or_bail(arena, (size_t)larger * item_size);
    if (count)
        memcpy(moved, items, (size_t)count * item_size);
    *capacity = larger;
    return moved;
}

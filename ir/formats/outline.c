#include "ir/formats/outline.h"

#include <stdio.h>
#include <string.h>

enum {
    PLACEHOLDER_CAPACITY = 16
};

/* From an opening quote to the closing one, or to the last byte. */
static const char *skip_string(const char *next, const char *end)
{
    for (next++; next < end && *next != '"'; next++)
        next += *next == '\\' && next + 1 < end;
    return next < end ? next : end - 1;
}

/* `end` is NULL in the result if the list is never closed. */
static ListText measure_list(const char *first, const char *end)
{
    size_t commas = 0;
    size_t depth = 0;
    for (const char *next = first; next < end; next++) {
        commas += *next == ',';
        if (*next == '"')
            next = skip_string(next, end);
        else if (*next == '[')
            depth++;
        else if (*next == ']' && --depth == 0)
            return (ListText){first, next + 1, commas};
    }
    return (ListText){first};
}

/* Returns how many bytes they take. */
static size_t find_lists(Arena *arena, Outline *outline)
{
    size_t size = 0;
    const char *end = outline->text + outline->size;
    for (const char *next = outline->text; next < end; next++) {
        if (*next == '"') {
            next = skip_string(next, end);
        } else if (*next == '[') {
            ListText list = measure_list(next, end);
            if (!list.end)
                break;
            PUSH(arena, &outline->lists, list);
            size += (size_t)(list.end - list.first);
            next = list.end - 1;
        }
    }
    return size;
}

Outline outline_parse(Arena *arena, const char *text, size_t size)
{
    Outline outline = {.text = text, .size = size};
    size_t rest = size - find_lists(arena, &outline);
    char *skeleton = arena_alloc(arena, rest + (size_t)outline.lists.count * PLACEHOLDER_CAPACITY);
    char *end = skeleton;
    const char *copied = text;
    for (int i = 0; i < outline.lists.count; i++) {
        end = mempcpy(end, copied, (size_t)(outline.lists.items[i].first - copied));
        end += snprintf(end, PLACEHOLDER_CAPACITY, "[%d]", i);
        copied = outline.lists.items[i].end;
    }
    end = mempcpy(end, copied, (size_t)(text + size - copied));

    if (json_parse(arena, skeleton, (size_t)(end - skeleton), &outline.root, attempt_error())) {
        outline_check_syntax(arena, &outline); /* For the line and column in the real text. */
        bail_again();
    }
    return outline;
}

ListText outline_list(const Outline *outline, const json_t *list)
{
    return outline->lists.items[json_integer_value(json_array_get(list, 0))];
}

void outline_check_syntax(Arena *arena, const Outline *outline)
{
    json_parse_or_bail(arena, outline->text, outline->size);
}

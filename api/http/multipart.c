#include "api/http/multipart.h"

#include <string.h>
#include <strings.h>

#define MEDIA_MULTIPART "multipart/"
#define DISPOSITION "\r\nContent-Disposition:"

enum {
    LONGEST_BOUNDARY = 70,
    MOST_HEADER_BYTES = 16 << 10,
    MOST_PARTS = 100000,
};

bool request_is_multipart(const Request *request)
{
    const char *type = request->content_type;
    return type && strncasecmp(type, MEDIA_MULTIPART, strlen(MEDIA_MULTIPART)) == 0;
}

/* The value of `key` in a header such as `form-data; name="a"; filename=b`, or "". */
static const char *parameter(Arena *arena, const char *header, const char *key)
{
    for (const char *at = header + strcspn(header, ";\r"); *at == ';'; at += strcspn(at, ";\r")) {
        const char *name = at + 1 + strspn(at + 1, " \t");
        size_t name_size = strcspn(name, "=;\r");
        at = name + name_size + (name[name_size] == '=');
        bool is_quoted = *at == '"';
        at += is_quoted;
        size_t size = strcspn(at, is_quoted ? "\"\r" : "; \t\r");
        if (name_size == strlen(key) && strncasecmp(name, key, name_size) == 0)
            return arena_format(arena, "%.*s", (int)size, at);
        at += size;
    }
    return "";
}

static const char *find(const char *from, const char *end, const char *text)
{
    const char *found = memmem(from, (size_t)(end - from), text, strlen(text));
    if (!found)
        bail(STATUS_UNREADABLE,
             "the multipart body is cut short, or has another boundary than its header");
    return found;
}

/* From the end of one boundary to the start of the next. */
static Part read_part(Arena *arena, const char *start, const char *end)
{
    const char *blank_line = find(start, end + strlen("\r\n"), "\r\n\r\n");
    if (blank_line - start > MOST_HEADER_BYTES)
        bail(STATUS_TOO_LARGE, "a part has over %d bytes of headers", MOST_HEADER_BYTES);
    const char *headers = arena_format(arena, "%.*s", (int)(blank_line - start), start);
    const char *disposition = strcasestr(headers, DISPOSITION);
    disposition = disposition ? disposition + strlen(DISPOSITION) : "";
    const char *content = blank_line + strlen("\r\n\r\n");
    return (Part){parameter(arena, disposition, "name"),
                  parameter(arena, disposition, "filename"),
                  {content, content < end ? (size_t)(end - content) : 0}};
}

Parts body_parts(Request *request)
{
    Arena *arena = &request->arena;
    const char *boundary = parameter(arena, request->content_type, "boundary");
    if (!*boundary || strlen(boundary) > LONGEST_BOUNDARY || request->body.size == 0)
        bail(STATUS_UNREADABLE,
             "a multipart request needs a body, and a boundary of 1 to %d characters",
             LONGEST_BOUNDARY);
    const char *delimiter = arena_format(arena, "\r\n--%s", boundary);
    const char *first = delimiter + strlen("\r\n");
    const char *end = (const char *)request->body.bytes + request->body.size;
    const char *at = find(request->body.bytes, end, first) + strlen(first);
    Parts parts = {0};
    while (end - at < 2 || memcmp(at, "--", 2) != 0) {
        if (parts.count == MOST_PARTS)
            bail(STATUS_TOO_LARGE, "the body has over %d parts", MOST_PARTS);
        const char *next = find(at, end, delimiter);
        PUSH(arena, &parts, read_part(arena, at, next));
        at = next + strlen(delimiter);
    }
    return parts;
}

/* A multipart/form-data body (RFC 7578), read in place. */
#ifndef GRAPHKILN_API_HTTP_MULTIPART_H
#define GRAPHKILN_API_HTTP_MULTIPART_H

#include "api/api.h"

typedef struct Part {
    const char *name; /* Both are "" unless given. */
    const char *filename;
    Span content;
} Part;

typedef VEC(Part) Parts;

bool request_is_multipart(const Request *request);

/* It may bail. */
Parts body_parts(Request *request);

#endif

#include "server/file.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

enum {
    READ_BYTES = 1 << 16
};

static Status cannot_read(const char *path, Error *error)
{
    return fail(error, STATUS_UNREADABLE, "cannot read %s: %s", path, strerror(errno));
}

Status stream_read(FILE *file, const char *name, Writer *contents, Error *error)
{
    for (char *room; !feof(file) && !ferror(file) && (room = writer_reserve(contents, READ_BYTES));)
        contents->size += fread(room, 1, READ_BYTES, file);
    return ferror(file) ? cannot_read(name, error) : writer_finish(contents, error);
}

Status file_read(const char *path, Writer *contents, Error *error)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return cannot_read(path, error);
    Status status = stream_read(file, path, contents, error);
    fclose(file);
    return status;
}

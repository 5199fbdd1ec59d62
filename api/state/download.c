#include "api/state/download.h"

#include <string.h>

#include "api/state/storage.h"

typedef struct Download {
    Store *store;
    const Data *piece; /* The one being sent. */
    size_t sent;       /* Of that piece. */
} Download;

static size_t read_next(void *context, void *buffer, size_t room)
{
    Download *download = context;
    for (; download->sent == download->piece->size; download->piece++)
        download->sent = 0;
    const Data *piece = download->piece;
    size_t left = piece->size - download->sent;
    size_t size = left < room ? left : room;
    StoreError ignored;
    if (piece->bytes)
        memcpy(buffer, (const char *)piece->bytes + download->sent, size);
    else if (store_read_blob_part(download->store, piece->digest.bytes, download->sent, buffer,
                                  size, &ignored) != STORE_OK)
        return 0;
    download->sent += size;
    return size;
}

static void verify_blobs(Store *store, Pieces pieces, Deadline *deadline)
{
    FOR_EACH (piece, pieces) {
        if (piece.bytes || piece.size == 0)
            continue;
        deadline_enforce(deadline);
        StoreError cause;
        require_stored(store_read_blob(store, piece.digest.bytes, NULL, piece.size, &cause),
                       &cause);
    }
}

void reply_download(Request *request, Response *response, const CachedArtifact *artifact,
                    Pieces pieces, Deadline *deadline)
{
    Download download = {request->service->store, pieces.items};
    request_keep_entry(request, &artifact->entry);
    verify_blobs(download.store, pieces, deadline);
    response->status = HTTP_OK;
    response->content_type = "application/octet-stream";
    response->source = (BodySource){pieces_size(pieces), read_next,
                                    arena_copy(&request->arena, &download, sizeof download)};
}

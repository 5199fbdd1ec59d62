/* A reply that is read from the store while it is sent, so that its size costs no memory. */
#ifndef GRAPHKILN_API_STATE_DOWNLOAD_H
#define GRAPHKILN_API_STATE_DOWNLOAD_H

#include "api/state/artifacts.h"

/* Like reply_pieces(), but a piece without bytes is one of the artifact's blobs. Their digests are
 * checked now, while damage can still be reported. It may bail. */
void reply_download(Request *request, Response *response, const CachedArtifact *artifact,
                    Pieces pieces, Deadline *deadline);

#endif

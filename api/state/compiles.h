/* Answering a request that compiles, whatever its Ir came from. Its route takes ?dry_run= and
 * ?pin=. Each function may bail. */
#ifndef GRAPHKILN_API_STATE_COMPILES_H
#define GRAPHKILN_API_STATE_COMPILES_H

#include "api/state/artifacts.h"

/* Replies with the artifact's metadata, compiling and storing it if it is new. Identical
 * requests wait for the first. `overrides` is as draft_begin() has it. Returns the id. */
Digest reply_compiled(Request *request, Response *response, Ir *ir, const json_t *overrides,
                      Ticket *ticket);

/* Replies likewise if the store has this artifact. */
bool reply_if_stored(Request *request, Response *response, const Digest *id, Ticket *ticket);

/* An artifact's metadata, with the two fields that the store does not keep in it. */
void put_metadata(Writer *writer, Span metadata, bool is_cached, bool is_pinned);
void reply_metadata(Request *request, Response *response, const Writer *metadata, bool is_cached,
                    bool is_pinned);

#endif

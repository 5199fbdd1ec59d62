/* The driver's objects, owned by a request so that a handler can bail while it has them. */
#ifndef GRAPHKILN_API_HTTP_OWNED_H
#define GRAPHKILN_API_HTTP_OWNED_H

#include "api/http/handler.h"
#include "ir/driver/instance.h"

/* These two last until the handler ends: an empty draft, and a place to put an Ir. */
Draft *request_new_draft(Request *request);
Ir **request_own_ir(Request *request);

/* These two last as long as the reply. */
Variables *request_new_variables(Request *request);
Artifact *request_retain_artifact(Request *request, const Instance *instance);

#endif

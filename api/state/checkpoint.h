/* An instance's step and changed variables, on their way to the store and back. */
#ifndef GRAPHKILN_API_STATE_CHECKPOINT_H
#define GRAPHKILN_API_STATE_CHECKPOINT_H

#include "api/state/storage.h"
#include "ir/driver/instance.h"

/* store_create_instance() or store_save_instance() */
typedef StoreStatus (*InstanceWriter)(Store *store, const StoreInstance *record, StoreError *error);

/* It writes from the instance's own memory, so it needs next to none. */
Status checkpoint_write(Store *store, InstanceWriter write, const char *id, const char *artifact,
                        Instance *instance, Error *error);

/* Straight into a new instance's memory, so that whatever could be saved can come back. */
Status checkpoint_restore(Store *store, const StoreInstance *record, Instance *instance,
                          Error *error);

#endif

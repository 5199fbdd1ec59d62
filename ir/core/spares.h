/* Freed blocks, kept for the next request. malloc would give their pages back to the kernel, and
 * faulting them in again takes a fifth of a compile's time, and longer than a simple step. Requests
 * tend to repeat their sizes exactly. The oldest blocks make room for new ones. */
#ifndef GRAPHKILN_IR_CORE_SPARES_H
#define GRAPHKILN_IR_CORE_SPARES_H

#include <stdbool.h>
#include <stddef.h>

/* None are kept until this is called. Call it before other threads allocate. */
void spares_allow(size_t most_bytes);

/* An allocation that was given with this size, or NULL. */
void *spares_take(size_t bytes);

/* Takes over an allocation from malloc: keeps it, or frees it. */
void spares_give(void *allocation, size_t bytes);

void spares_free_all(void);

#endif

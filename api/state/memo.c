#include "api/state/memo.h"

#include <string.h>

void memo_init(Memo *memo)
{
    pthread_mutex_init(&memo->mutex, NULL);
}

void memo_destroy(Memo *memo)
{
    pthread_mutex_destroy(&memo->mutex);
}

static MemoSlot *slot_of(Memo *memo, const Digest *body)
{
    uint32_t hash;
    memcpy(&hash, body->bytes, sizeof hash);
    return &memo->slots[hash % MEMO_SLOTS];
}

bool memo_find(Memo *memo, const Digest *body, Digest *artifact)
{
    pthread_mutex_lock(&memo->mutex);
    MemoSlot slot = *slot_of(memo, body);
    pthread_mutex_unlock(&memo->mutex);
    *artifact = slot.artifact;
    return memcmp(&slot.body, body, sizeof *body) == 0;
}

void memo_keep(Memo *memo, const Digest *body, const Digest *artifact)
{
    pthread_mutex_lock(&memo->mutex);
    *slot_of(memo, body) = (MemoSlot){*body, *artifact};
    pthread_mutex_unlock(&memo->mutex);
}

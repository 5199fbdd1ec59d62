/* Ops that other systems have and this one lacks, with what does their job here. */
#ifndef GRAPHKILN_IR_OPS_REFUSALS_H
#define GRAPHKILN_IR_OPS_REFUSALS_H

typedef struct Refusal {
    const char *name;
    const char *advice;
} Refusal;

/* Each ends with a NULL name. The first holds the ops that only make sense on an IPU. */
extern const Refusal ipu_refusals[];
extern const Refusal other_refusals[];

#endif

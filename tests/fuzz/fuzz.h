/* What the fuzz targets share. A refusal is a fine outcome. A finding is a crash, a sanitizer's
 * report, a hang, an internal error, or memory left on the ledger. */
#ifndef GRAPHKILN_TESTS_FUZZ_FUZZ_H
#define GRAPHKILN_TESTS_FUZZ_FUZZ_H

#include "ir/driver/run.h"

/* Each *_fuzz.c file is one program, and defines this. */
void fuzz_one(const void *bytes, size_t size);

/* Whether the status is STATUS_OK. Aborts on STATUS_INTERNAL. */
bool accepted(Status status, const Error *error);

/* Aborts unless the status is STATUS_OK. */
void insist(Status status, const Error *error);

Deadline *fuzz_deadline(void);

/* Compiles an Ir with and without optimizing, and runs each plan unless it is a long one. */
void compile_and_run(Ir *ir);

/* Sends a body as a run request and as variables, to the artifact of tests/fuzz/model.json. */
void run_model(Body body);

#endif

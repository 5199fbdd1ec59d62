/* A folder for one test's files. It is the working directory, and goes when the test ends. */
#ifndef GRAPHKILN_TESTS_SUPPORT_SCRATCH_H
#define GRAPHKILN_TESTS_SUPPORT_SCRATCH_H

/* A pair for tcase_add_checked_fixture(). */
void scratch_enter(void);
void scratch_leave(void);

void scratch_write(const char *path, const char *text);

#endif

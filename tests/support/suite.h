/* Each *_test.c file is one program, and defines its suite here. */
#ifndef GRAPHKILN_TESTS_SUPPORT_SUITE_H
#define GRAPHKILN_TESTS_SUPPORT_SUITE_H

#include <check.h>

/* Check has a deprecated macro of the name of our own function. */
#undef fail

void add_tests(TCase *tests);

#endif

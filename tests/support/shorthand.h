/* Documents for tests, without the JSON. Statements end at a semicolon or a line's end:
 *
 *     graph scale; input a float32[2] {'by_ref': true}; b = mul a 2; return b
 *     variable w float32[2] {'data': [1, 2]}
 *     y = call w {'graph': 'scale'}; assign w y; options {'seed': 1}; return y
 *
 * Braces hold a declaration's other keys, or an op's attributes. `return` ends a subgraph, and a
 * statement that starts with # is a comment. */
#ifndef GRAPHKILN_TESTS_SUPPORT_SHORTHAND_H
#define GRAPHKILN_TESTS_SUPPORT_SHORTHAND_H

#include "tests/support/run.h"

/* The document, with " for each '. It lasts until the next call. */
const char *shorthand(const char *format, ...) PRINTF_LIKE(1);

#endif

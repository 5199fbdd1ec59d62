/* Finite floats to and from decimal text: exact, quick and the same in every locale. */
#ifndef GRAPHKILN_IR_FORMATS_DECIMAL_H
#define GRAPHKILN_IR_FORMATS_DECIMAL_H

#include <stddef.h>

#include "ir/core/dtype.h"

enum {
    DECIMAL_CAPACITY = 32
};

/* Writes the fewest digits that read back as `number`, a value of `dtype`, and returns their
 * length. There is always a point or an exponent, so that no parser sees an integer. */
size_t decimal_format(char text[DECIMAL_CAPACITY], DType dtype, double number);

/* Whether all of the text is a number within the range of double. */
bool decimal_parse(const char *text, size_t size, double *number);

#endif

/* Finite floats to and from decimal text: exact, quick and the same in every locale. */
#ifndef GRAPHKILN_IR_FORMATS_DECIMAL_H
#define GRAPHKILN_IR_FORMATS_DECIMAL_H

#include <stddef.h>

#include "ir/core/dtype.h"

enum {
    DECIMAL_CAPACITY = 32
};

/* Writes the fewest digits that read back as `number`, as a float32 if that is its dtype and
 * otherwise as a double, and returns their length. There is always a point or an exponent, so that
 * no parser sees an integer. */
size_t decimal_format(char text[DECIMAL_CAPACITY], DType dtype, double number);

/* The decimal of fewest digits that rounds to this float16 or bfloat16. */
double decimal_of_half(DType dtype, const void *element);

/* Whether all of the text is a number within the range of double. */
bool decimal_parse(const char *text, size_t size, double *number);

#endif

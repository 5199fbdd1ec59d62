/* An error as JSON. */
#ifndef GRAPHKILN_IR_FORMATS_ERROR_JSON_H
#define GRAPHKILN_IR_FORMATS_ERROR_JSON_H

#include "ir/formats/writer.h"

/* "code", "detail", any "pointer", and each fact. */
void put_error_fields(Writer *writer, const Error *error);

#endif

#include "ir/formats/tensor_text.h"

#include <string.h>

#include "ir/formats/tensor_json.h"

enum {
    MOST_SHOWN = 1000,
    EDGE_ITEMS = 3
};

typedef struct Printer {
    Writer *writer;
    const Tensor *tensor;
    bool summarizes;
    int shown;
} Printer;

/* As in JSON, without the quotes around what JSON cannot say as a number. */
static void write_element(Printer *printer, int64_t index)
{
    Writer *writer = printer->writer;
    DType dtype = printer->tensor->type.dtype;
    size_t kept = writer->size;
    put_element(writer, dtype, (const char *)printer->tensor->bytes + index * dtype_size(dtype));
    if (writer->refused)
        return;
    for (size_t i = kept; i < writer->size; i++) {
        if (writer->bytes[i] != '"')
            writer->bytes[kept++] = writer->bytes[i];
    }
    writer->size = kept;
    printer->shown++;
}

/* `outer` is the row-major position among the axes before this one. */
static void write_axis(Printer *printer, int axis, int64_t outer)
{
    const Shape *shape = &printer->tensor->type.shape;
    if (axis == shape->rank) {
        write_element(printer, outer);
        return;
    }
    int64_t size = shape->dims[axis];
    write_char(printer->writer, '[');
    for (int64_t i = 0; i < size && !printer->writer->refused; i++) {
        write_text(printer->writer, i ? ", " : "");
        if (printer->shown >= MOST_SHOWN) {
            write_text(printer->writer, "...");
            break;
        }
        if (printer->summarizes && i == EDGE_ITEMS && size > 2 * (int64_t)EDGE_ITEMS) {
            write_text(printer->writer, "..., ");
            i = size - EDGE_ITEMS;
        }
        write_axis(printer, axis + 1, outer * size + i);
    }
    write_char(printer->writer, ']');
}

void write_tensor_text(Writer *writer, const Tensor *tensor)
{
    int64_t count = shape_count(&tensor->type.shape);
    write_format(writer, "%s ", type_text(&tensor->type).text);
    if (count == 0)
        write_text(writer, "[]");
    else
        write_axis(&(Printer){writer, tensor, count > MOST_SHOWN}, 0, 0);
}

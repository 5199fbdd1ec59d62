/* C has no shortest-digits conversion, and strtod() is five times slower than we need. The C++
 * library, which oneDNN brings in anyway, has both: we call them by their ABI names. */
#include "ir/formats/decimal.h"

#include <errno.h>
#include <math.h>
#include <stdatomic.h>
#include <string.h>

#include "ir/core/element.h"

typedef struct CharsResult {
    char *end;
    int error;
} CharsResult;

enum {
    CHARS_SCIENTIFIC = 1,
    CHARS_GENERAL = 3
};

CharsResult float_to_chars(char *first, char *last, float number) __asm__("_ZSt8to_charsPcS_f");
CharsResult double_to_chars(char *first, char *last, double number) __asm__("_ZSt8to_charsPcS_d");
CharsResult rounded_to_chars(char *first, char *last, double number, int format,
                             int precision) __asm__("_ZSt8to_charsPcS_dSt12chars_formati");
CharsResult double_from_chars(const char *first, const char *last, double *number,
                              int format) __asm__("_ZSt10from_charsPKcS0_RdSt12chars_format");

/* The one float32 whose shortest digits give its neighbour when they are read through a double,
 * as JSON parsers read them. */
static const float ROUNDS_TWICE = 0x1.5c87fap-84F;

/* Below it an integer takes no more room than its rounded form. */
static const double SMALL_INTEGER_LIMIT = 1e5;

bool decimal_parse(const char *text, size_t size, double *number)
{
    CharsResult result = double_from_chars(text, text + size, number, CHARS_GENERAL);
    if (result.end != text + size)
        return false;
    if (result.error != ERANGE)
        return result.error == 0 && isfinite(*number);
    *number = text[0] == '-' ? -0.0 : 0.0;
    return memmem(text, size, "e-", 2) || memmem(text, size, "E-", 2);
}

static uint16_t half_bits(DType dtype, double number)
{
    uint16_t bits;
    element_from_double(dtype, number, &bits);
    return bits;
}

static double find_shortest_half(DType dtype, uint16_t bits)
{
    double number = element_to_double(dtype, &bits);
    if (!isfinite(number) || (fabs(number) < SMALL_INTEGER_LIMIT && number == trunc(number)))
        return number;
    for (int precision = 0;; precision++) {
        char text[DECIMAL_CAPACITY];
        char *end =
            rounded_to_chars(text, text + sizeof text, number, CHARS_SCIENTIFIC, precision).end;
        double rounded = 0;
        decimal_parse(text, (size_t)(end - text), &rounded);
        if (half_bits(dtype, rounded) == bits)
            return rounded;
    }
}

double decimal_of_half(DType dtype, const void *element)
{
    static _Atomic double found[2][UINT16_MAX + 1];
    uint16_t bits;
    memcpy(&bits, element, sizeof bits);
    _Atomic double *entry = &found[dtype == DTYPE_BFLOAT16][bits];
    double shortest = atomic_load_explicit(entry, memory_order_relaxed);
    if (shortest == 0) {
        shortest = find_shortest_half(dtype, bits);
        atomic_store_explicit(entry, shortest, memory_order_relaxed);
    }
    return shortest;
}

size_t decimal_format(char text[DECIMAL_CAPACITY], DType dtype, double number)
{
    char *last = text + DECIMAL_CAPACITY;
    char *end;
    if (dtype == DTYPE_FLOAT32 && fabs(number) != ROUNDS_TWICE)
        end = float_to_chars(text, last, (float)number).end;
    else
        end = double_to_chars(text, last, number).end;

    size_t size = (size_t)(end - text);
    if (memchr(text, '.', size) || memchr(text, 'e', size))
        return size;
    end[0] = '.';
    end[1] = '0';
    return size + 2;
}

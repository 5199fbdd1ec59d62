/* How a printed tensor is written. A style is a list of numbers, so that an attribute and a step's
 * params can carry it. */
#ifndef GRAPHKILN_IR_CORE_PRINT_STYLE_H
#define GRAPHKILN_IR_CORE_PRINT_STYLE_H

/* The places in the list. */
enum {
    PRINT_THRESHOLD,  /* More elements than this are summarized. 0 for never. */
    PRINT_EDGE_ITEMS, /* A summary shows this many at each end of each axis. */
    PRINT_LINE_WIDTH, /* 0 for one line. */
    PRINT_DIGITS,     /* 0 for as many as read back exactly. */
    PRINT_NOTATION,
    PRINT_SEPARATOR, /* These three are characters. */
    PRINT_OPEN_BRACKET,
    PRINT_CLOSE_BRACKET,
    PRINT_STYLE_LENGTH
};

typedef enum Notation {
    NOTATION_AUTO,
    NOTATION_FIXED,
    NOTATION_SCIENTIFIC,
    NOTATION_EXACT,
} Notation;

#endif

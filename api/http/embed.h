/* Files of the source tree, built into the program. */
#ifndef GRAPHKILN_API_HTTP_EMBED_H
#define GRAPHKILN_API_HTTP_EMBED_H

/* Declares `name` as the text of the file at `path`, with a NUL after it. The Makefile must make
 * the object depend on that file. */
#define EMBED_TEXT(name, path)                                                       \
    __asm__(".pushsection .rodata\n"                                                 \
            ".globl " #name "\n.hidden " #name "\n" #name ": .incbin \"" path "\"\n" \
            ".byte 0\n.popsection");                                                 \
    extern const char name[] /* NOLINT(bugprone-macro-parentheses): it is a declarator. */

#endif

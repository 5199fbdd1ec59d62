/* For a function that has to be compiled again for each caller's constants. */
#ifndef GRAPHKILN_IR_RUNTIME_INLINE_H
#define GRAPHKILN_IR_RUNTIME_INLINE_H

#define INLINE static inline __attribute__((always_inline))

#endif

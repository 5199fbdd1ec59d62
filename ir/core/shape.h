/* Shapes and tensor types. Both are small, and are passed and copied by value. */
#ifndef GRAPHKILN_IR_CORE_SHAPE_H
#define GRAPHKILN_IR_CORE_SHAPE_H

#include "ir/core/dtype.h"

/* Documents may use MAX_RANK axes. The rest serve decompositions, steps and replicas. */
enum {
    MAX_RANK = 12,
    SHAPE_CAPACITY = 16
};

/* No tensor may be larger, counting an empty axis as 1, so size arithmetic cannot overflow. */
#define MAX_TENSOR_BYTES ((int64_t)1 << 48)

typedef struct Shape {
    int rank;
    int64_t dims[SHAPE_CAPACITY];
} Shape;

typedef struct Type {
    DType dtype;
    Shape shape;
} Type;

/* Bit i stands for axis i. */
typedef uint32_t AxisSet;

#define SHAPE(...) \
    ((Shape){(int)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), {__VA_ARGS__}})
#define SCALAR_SHAPE ((Shape){0})

int64_t shape_count(const Shape *shape);

/* The product of dims[first], ..., dims[end - 1]. */
int64_t shape_count_between(const Shape *shape, int first, int end);

bool shape_equal(const Shape *a, const Shape *b);

/* NumPy's rule. Returns false if the two do not broadcast. `result` may be either of them. */
bool shape_broadcast(const Shape *a, const Shape *b, Shape *result);

/* These bail on too many axes, or on an axis outside [-rank, rank). */
void shape_append(Shape *shape, int64_t dim);
Shape shape_from(const int64_t *dims, int rank);
int axis_resolve(int64_t axis, int rank);

bool type_equal(const Type *a, const Type *b);
int64_t type_bytes(const Type *type);

/* Bails on a negative size, or on more than MAX_TENSOR_BYTES. */
void type_require_valid(const Type *type);

/* For messages: shape_text(s).text is "[2,3]" and type_text(t).text is "float32[2,3]". */
typedef struct ShapeText {
    char text[21 * SHAPE_CAPACITY + 16];
} ShapeText;

ShapeText shape_text(const Shape *shape);
ShapeText type_text(const Type *type);

#endif

/* What the compiler and the runtime both have to know of how a matmul is run. */
#ifndef GRAPHKILN_IR_PLAN_PRODUCT_H
#define GRAPHKILN_IR_PLAN_PRODUCT_H

#include "ir/plan/plan.h"

typedef struct Product {
    DType dtype;
    int64_t batches;
    int64_t rows;
    int64_t depth;
    int64_t columns;
} Product;

/* Of a STEP_MATMUL. */
Product step_product(const Step *step);

/* Whether it is a few vectors against one matrix that is unlikely to stay in the L2 cache. Such a
 * matrix is read straight through, however it lies. */
bool product_is_thin(const Product *product);

/* Each thread then has its own copy of the vectors and of their products. */
int64_t thin_product_scratch_bytes(const Product *product);

#endif

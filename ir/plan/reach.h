/* Which input pixels a run of a convolution's output pixels needs. Both are numbered through the
 * whole batch, and a run stays within one image. Every window must reach the input. */
#ifndef GRAPHKILN_IR_PLAN_REACH_H
#define GRAPHKILN_IR_PLAN_REACH_H

#include "ir/plan/convolution.h"

/* No window from `pixel` on reads below the first, and none up to it reads above the second. */
int64_t reach_lowest_input(const Convolution *c, int64_t pixel);
int64_t reach_highest_input(const Convolution *c, int64_t pixel);

/* The most that lie between those two, both included, for a run of this length. */
int64_t reach_most_inputs(const Convolution *c, int64_t pixels);

/* How many inputs two runs that meet between lines both need. */
int64_t reach_overlap(const Convolution *c);

/* Whether a step takes its feeder's band through a window, and not row for row. */
bool step_slides_over_band(const Step *step);

/* How many rows of its feeder's result a step needs at once, to make `rows` of its own. */
int64_t step_rows_taken(const Step *step, int64_t rows);

#endif

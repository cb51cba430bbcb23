/* The posterior mean and variance of any sums of a filter's sources (filter.h), in one sweep each way. */
#ifndef TACIT_LINALG_FILTER_QUERY_H
#define TACIT_LINALG_FILTER_QUERY_H

#include "runtime/linalg/filter.h"

typedef struct Inquiry Inquiry;

/* One thread's memory for `cells` sums, with `terms` among them. */
Inquiry *inquiry_create(Context *context, Filter *filter, long cells, long terms);
void inquiry_begin(Inquiry *inquiry, const FilterSchedule *schedule, const double *values, long step);
/* Adds to a cell a copy's value at an input, times a weight. Cells come in order. The one after the last is
 * common: it is part of every other, and paid for once. */
void inquiry_add(Inquiry *inquiry, long cell, long copy, double input, double weight);
/* The mean of each cell and then its variance. They last until the next inquiry. */
const double *inquiry_answer(Inquiry *inquiry, Deadline *deadline);

#endif

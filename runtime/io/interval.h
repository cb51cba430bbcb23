/* The central 95% interval of each cell of a value.
 *
 * Unless its quantiles were drawn, it is that of a normal on the line to which the value's domain is
 * stretched: by nothing, a logarithm or a logit. An estimate is that normal's centre, and a posterior mean is
 * its image's mean. */
#ifndef TACIT_IO_INTERVAL_H
#define TACIT_IO_INTERVAL_H

#include "runtime/io/result.h"

#define INTERVAL_TAIL 0.025
#define Z_95 1.959963984540054

/* A larger value's limits are worked out when they are read. */
enum { MOST_STORED_LIMITS = 10000 };

typedef struct {
    double low, high;
} Interval;

static inline bool value_has_interval(const Value *value) {
    return value->domain.known && (value->sd || value->error);
}

/* The nearest finite number that a cell can take. */
double value_within(const Value *value, long cell, double number);
/* NaN where there is no standard error. A value that has an sd but no known domain is taken as normal. */
Interval value_interval(const Value *value, long cell);
/* The same value with its limits filled in, if it has an interval and at most `most` cells. */
Value value_with_limits(Context *context, Value value, long most);
/* Gives a value larger sds, by an independent error that is normal on the line. */
void value_widen(Context *context, Value *value, const double *sd);

#endif

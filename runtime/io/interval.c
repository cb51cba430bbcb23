#include "runtime/io/interval.h"

#include <float.h>
#include <math.h>

static Interval ends_of(const Value *value, long cell) {
    const Domain *domain = &value->domain;
    const Array *shape = &value->estimate;
    long side = domain->diagonal && shape->rank ? shape->shape[shape->rank - 1] : 1;
    bool bounded = domain->known && cell % side == cell / side % side;
    return bounded ? (Interval){domain->low - (domain->whole ? 0.5 : 0), domain->high}
                   : (Interval){-INFINITY, INFINITY};
}

static double within(Interval ends, double x) {
    return fmax(fmax(ends.low, -DBL_MAX), fmin(x, fmin(ends.high, DBL_MAX)));
}

static double to_line(Interval ends, double x) {
    if (isinf(ends.low) && isinf(ends.high))
        return x;
    return (isinf(ends.low) ? 0 : log(x - ends.low)) - (isinf(ends.high) ? 0 : log(ends.high - x));
}

static double from_line(Interval ends, double u) {
    if (isinf(ends.high))
        return isinf(ends.low) ? u : ends.low + exp(u);
    return isinf(ends.low) ? ends.high - exp(-u) : ends.low + (ends.high - ends.low) / (1 + exp(-u));
}

/* Of `to_line`. It is not finite at an end. */
static double slope_at(Interval ends, double x) {
    if (x <= ends.low || x >= ends.high)
        return INFINITY;
    return isinf(ends.low) && isinf(ends.high) ? 1 : 1 / (x - ends.low) + 1 / (ends.high - x);
}

/* Turns a mean and an sd, as carried to the line, into those of the normal whose image has them. That is
 * exact for a logarithm. For a logit it is right to second order, and where the mean nears an end. */
static void match_moments(Interval ends, double mean, double *centre, double *spread) {
    double variance = *spread * *spread, side = isinf(ends.high) ? -1 : 1;
    if (isfinite(ends.low) && isfinite(ends.high)) {
        double share = (mean - ends.low) / (ends.high - ends.low), most = share * (1 - share);
        double left = fmax(1 - variance * most, DBL_EPSILON);
        variance *= (1 + left) / (2 * left * left);
        side = 2 * share - 1;
    }
    variance = fabs(side) > DBL_EPSILON ? log1p(side * side * variance) / (side * side) : variance;
    *centre += side * variance / 2;
    *spread = sqrt(variance);
}

double value_within(const Value *value, long cell, double number) {
    number = within(ends_of(value, cell), number);
    return value->domain.whole ? floor(number + 0.5) : number;
}

static Interval closed_form(Interval ends, double estimate, double sd, bool point) {
    double spread = sd * slope_at(ends, estimate), centre = to_line(ends, estimate);
    if (sd == 0 || !isfinite(spread * spread) || (isinf(ends.low) && isinf(ends.high)))
        return (Interval){estimate - Z_95 * sd, estimate + Z_95 * sd};
    if (!point)
        match_moments(ends, estimate, &centre, &spread);
    return (Interval){from_line(ends, centre - Z_95 * spread), from_line(ends, centre + Z_95 * spread)};
}

Interval value_interval(const Value *value, long cell) {
    double sd = (value->sd ? value->sd : value->error)[cell];
    if (isnan(sd))
        return (Interval){NAN, NAN};
    if (value->low)
        return (Interval){value->low[cell], value->high[cell]};
    Interval limits = closed_form(ends_of(value, cell), value->estimate.data[cell], sd, value->domain.point);
    return (Interval){value_within(value, cell, limits.low), value_within(value, cell, limits.high)};
}

Value value_with_limits(Context *context, Value value, long most) {
    long size = array_size(&value.estimate);
    if (!value_has_interval(&value) || (size > most && !value.low))
        return value;
    double *low = NEW(context, double, size), *high = NEW(context, double, size);
#pragma omp parallel for num_threads(context->threads) if (size > MOST_STORED_LIMITS)
    for (long i = 0; i < size; i++) {
        Interval interval = value_interval(&value, i);
        low[i] = interval.low;
        high[i] = interval.high;
    }
    value.low = low;
    value.high = high;
    return value;
}

/* On the line, each limit's distance from the mean adds in squares to the error's. */
void value_widen(Context *context, Value *value, const double *sd) {
    long size = value->low ? array_size(&value->estimate) : 0;
    double *low = size ? COPY(context, double, value->low, size) : NULL;
    double *high = size ? COPY(context, double, value->high, size) : NULL;
    for (long i = 0; i < size; i++) {
        Interval ends = ends_of(value, i);
        double mean = value->estimate.data[i],
               centre = to_line(ends, within((Interval){low[i], high[i]}, mean));
        double reach = Z_95 * sqrt(sd[i] * sd[i] - value->sd[i] * value->sd[i]) * slope_at(ends, mean);
        if (!(reach > 0) || !isfinite(reach + centre))
            continue;
        low[i] =
            value_within(value, i, from_line(ends, centre - hypot(to_line(ends, low[i]) - centre, reach)));
        high[i] =
            value_within(value, i, from_line(ends, centre + hypot(to_line(ends, high[i]) - centre, reach)));
    }
    value->low = low;
    value->high = high;
    value->sd = sd;
}

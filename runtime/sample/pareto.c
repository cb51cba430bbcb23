#include "runtime/sample/pareto.h"

#include "runtime/support/sort.h"

#include <math.h>

enum { SHORTEST_TAIL = 5, FEWEST_RATES = 30 };
/* The shape is drawn toward a half, as if by so many more draws. */
static const double PRIOR_DRAWS = 10;

/* The likeliest shape, where `rate` is minus the shape over the scale. */
static double shape_at(const Ranked *excess, long count, double rate) {
    double sum = 0;
    for (long i = 0; i < count; i++)
        sum += log1p(-rate * excess[i].value);
    return sum / (double)count;
}

/* Zhang and Stephens (2009): the mean of a grid of rates, weighted by their profile likelihoods. */
static double fitted_rate(const Ranked *excess, long count, double quartile) {
    long rates = FEWEST_RATES + (long)sqrt((double)count);
    double mean = 0, log_total = -INFINITY;
    for (long j = 0; j < rates; j++) {
        double rate =
            1 / excess[count - 1].value + (1 - sqrt((double)rates / ((double)j + 0.5))) / (3 * quartile);
        double shape = shape_at(excess, count, rate);
        double profile = (double)count * (log(-rate / shape) - shape - 1);
        if (!isfinite(profile))
            continue;
        log_total = MAX(log_total, profile) + log1p(exp(-fabs(log_total - profile)));
        mean += exp(profile - log_total) * (rate - mean);
    }
    return mean;
}

/* `tail` is ascending, and the entry before it is the threshold. */
static double smooth_tail(Ranked *tail, long count, double *log_weights) {
    double highest = tail[count - 1].value, threshold = exp(tail[-1].value - highest);
    if (!isfinite(highest))
        return INFINITY;
    for (long i = 0; i < count; i++)
        tail[i].value = exp(tail[i].value - highest) - threshold;
    double quartile = tail[(count + 2) / 4 - 1].value;
    if (quartile <= 0)
        return threshold > 0.5 ? 0 : INFINITY;
    double rate = fitted_rate(tail, count, quartile), shape = shape_at(tail, count, rate);
    double scale = -shape / rate;
    shape = (shape * (double)count + PRIOR_DRAWS / 2) / ((double)count + PRIOR_DRAWS);
    for (long i = 0; i < count && isfinite(scale); i++) {
        double excess = scale * expm1(-shape * log1p(-((double)i + 0.5) / (double)count)) / shape;
        log_weights[tail[i].position] = highest + fmin(0, log(threshold + excess));
    }
    return isfinite(scale) ? shape : INFINITY;
}

double pareto_smooth(Context *context, long count, double *log_weights) {
    long tail = (long)ceil(fmin((double)count / 5, 3 * sqrt((double)count)));
    if (tail < SHORTEST_TAIL)
        return INFINITY;
    Ranked *ranked = NEW(context, Ranked, count);
    for (long i = 0; i < count; i++)
        ranked[i] = (Ranked){log_weights[i], i};
    sort_ranked(ranked, count);
    double shape = smooth_tail(ranked + count - tail, tail, log_weights);
    context_release(context, ranked);
    return shape;
}

double weights_effective(long count, const double *log_weights) {
    double highest = -INFINITY, sum = 0, squares = 0;
    for (long i = 0; i < count; i++)
        highest = MAX(highest, log_weights[i]);
    for (long i = 0; i < count && isfinite(highest); i++) {
        sum += exp(log_weights[i] - highest);
        squares += exp(2 * (log_weights[i] - highest));
    }
    return squares > 0 ? sum * sum / squares : 0;
}

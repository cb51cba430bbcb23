#include "runtime/support/variate.h"

#include <math.h>

static const double FEW = 32, LARGEST_COUNT = 0x1p53;

/* Marsaglia and Tsang (2000). */
static double log_gamma(Random *random, double shape) {
    double boost = shape < 1 ? log(random_uniform(random)) / shape : 0;
    double centre = shape + (shape < 1) - 1.0 / 3;
    for (;;) {
        double z = random_normal(random), step = z / sqrt(9 * centre);
        if (step <= -1)
            continue;
        double log_cube = 3 * log1p(step);
        if (log(random_uniform(random)) < z * z / 2 + centre * (log_cube - expm1(log_cube)))
            return log(centre) + log_cube + boost;
    }
}

/* The median of n uniform numbers is a beta, and leaves half of them to place (Knuth, volume 2, 3.4.1). */
static double binomial(Random *random, double n, double p) {
    double count = 0;
    while (n > FEW) {
        double rank = 1 + floor(n / 2), below = log_gamma(random, rank);
        double median = 1 / (1 + exp(log_gamma(random, n + 1 - rank) - below));
        count += median < p ? rank : 0;
        n = median < p ? n - rank : rank - 1;
        p = median < p ? (p - median) / (1 - median) : p / median;
    }
    for (int i = 0; i < (int)n; i++)
        count += random_uniform(random) < p;
    return count;
}

/* The time of an event is a gamma, and leaves a shorter time to fill; a short one is done by inversion. */
static double poisson(Random *random, double mean) {
    double count = 0;
    while (mean > FEW) {
        double events = floor(mean * 7 / 8), time = exp(log_gamma(random, events));
        if (time >= mean)
            return count + binomial(random, events - 1, mean / time);
        count += events;
        mean -= time;
    }
    double left = random_uniform(random), mass = exp(-mean);
    int more = 0;
    while (left > mass && mass > 1e-18) {
        left -= mass;
        mass *= mean / ++more;
    }
    return count + more;
}

double variate_draw(Random *random, VariateKind kind, double first, double second) {
    if (!isfinite(first) || !isfinite(second))
        return NAN;
    switch (kind) {
    case VARIATE_UNIFORM:
        return first <= second ? first + (second - first) * random_uniform(random) : NAN;
    case VARIATE_NORMAL:
        return second >= 0 ? first + second * random_normal(random) : NAN;
    case VARIATE_LOG_GAMMA:
        return first > 0 ? log_gamma(random, first) : NAN;
    case VARIATE_POISSON:
        return first >= 0 && first < LARGEST_COUNT ? poisson(random, first) : NAN;
    case VARIATE_BINOMIAL:
        break;
    }
    return first >= 0 && first < LARGEST_COUNT && first == floor(first) && second >= 0 && second <= 1
               ? binomial(random, first, second)
               : NAN;
}

/* The sampler and its diagnostics, against densities whose moments are known. */
#include "runtime/sample/nuts.h"
#include "runtime/sample/pareto.h"

#include <math.h>
#include <stdint.h>

#include <cmocka.h>

enum { MOST_SIZE = 256, LANES = 8 };

typedef double Density(long size, const double *point, double *gradient);

typedef struct {
    Context *context;
    Density *density;
    Target target;
    double *values; /* [size, draws] */
    Diagnostics diagnostics;
} Sample;

static int create_context(void **state) {
    *state = context_create(1);
    return *state == NULL;
}

static int destroy_context(void **state) {
    context_destroy(*state);
    return 0;
}

static void evaluate(void *self, int worker, const double *problem, const double *points, double *values,
                     double *gradients) {
    (void)worker;
    (void)problem;
    const Sample *sample = self;
    long size = sample->target.size, lanes = sample->target.lanes;
    for (long lane = 0; lane < lanes; lane++) {
        double point[MOST_SIZE], gradient[MOST_SIZE];
        for (long i = 0; i < size; i++)
            point[i] = points[i * lanes + lane];
        values[lane] = sample->density(size, point, gradient);
        for (long i = 0; i < size; i++)
            gradients[i * lanes + lane] = gradient[i];
    }
}

static const double *transposed(void *self, const double *points, long draws, long *count) {
    Sample *sample = self;
    *count = sample->target.size;
    sample->values = NEW(sample->context, double, *count *draws);
    for (long i = 0; i < *count * draws; i++)
        sample->values[i] = points[i % draws * *count + i / draws];
    return sample->values;
}

static void start_afar(void *self, long number, double *point) {
    const Sample *sample = self;
    Random random = {.stream = (uint64_t)number};
    for (long i = 0; i < sample->target.size; i++)
        point[i] = 10 * random_normal(&random);
}

static bool never(void *self, const double *point, const double *other) {
    (void)self;
    (void)point;
    (void)other;
    return false;
}

typedef struct {
    long size, draws;
    int lanes, workers;
    double evaluations;
} Settings;

static Sample *sample_of(Context *context, Density *density, Settings settings) {
    Sample *sample = NEW(context, Sample, 1);
    double *lower = NEW(context, double, settings.size), *upper = NEW(context, double, settings.size);
    for (long i = 0; i < settings.size; i++)
        lower[i] = -(upper[i] = INFINITY);
    *sample = (Sample){context, density,
                       .target = {settings.size, lower, upper, .lanes = settings.lanes,
                                  .workers = MAX(settings.workers, 1), .self = sample, .evaluate = evaluate}};
    NutsTask task = {{&sample->target, NEW(context, double, settings.size), sample, start_afar, never},
                     .flops = 100 * (double)settings.size,
                     .evaluations = settings.evaluations > 0 ? settings.evaluations : 2e7,
                     .fewest_draws = settings.draws,
                     .quantities = transposed};
    sample->diagnostics = nuts_run(context, &task);
    return sample;
}

static double moment(const Sample *sample, long i, double centre, int power) {
    double sum = 0;
    for (long d = 0; d < sample->diagnostics.draws; d++)
        sum += pow(sample->values[i * sample->diagnostics.draws + d] - centre, power);
    return sum / (double)sample->diagnostics.draws;
}

static double share_below(const Sample *sample, long i, double limit) {
    double count = 0;
    for (long d = 0; d < sample->diagnostics.draws; d++)
        count += sample->values[i * sample->diagnostics.draws + d] < limit;
    return count / (double)sample->diagnostics.draws;
}

/* Logs of standard exponentials, whose upper side is far steeper than any one step size suits. */
static double log_exponentials(long size, const double *point, double *gradient) {
    double value = 0;
    for (long i = 0; i < size; i++) {
        value += point[i] - exp(point[i]);
        gradient[i] = 1 - exp(point[i]);
    }
    return value;
}

static void skewed_moments_and_tails_are_right(void **state) {
    const double euler = 0.5772156649;
    for (int lanes = 1; lanes <= LANES; lanes += LANES - 1) {
        const Sample *sample = sample_of(*state, log_exponentials, (Settings){2, 100000, .lanes = lanes});
        assert_true(sample->diagnostics.draws >= 100000);
        for (long i = 0; i < 2; i++) {
            assert_float_equal(moment(sample, i, 0, 1), -euler, 0.025);
            assert_float_equal(moment(sample, i, -euler, 2), (M_PI * M_PI / 6), 0.08);
            assert_float_equal(share_below(sample, i, 1.5), (1 - exp(-exp(1.5))), 0.002);
        }
    }
}

/* Neal's: the first coordinate is the log of the others' variance, and has an sd of 2. */
static double funnel(long size, const double *point, double *gradient) {
    double value = -point[0] * point[0] / 8, precision = exp(-point[0]);
    gradient[0] = -point[0] / 4;
    for (long i = 1; i < size; i++) {
        value -= (point[0] + precision * point[i] * point[i]) / 2;
        gradient[0] += (precision * point[i] * point[i] - 1) / 2;
        gradient[i] = -precision * point[i];
    }
    return value;
}

static void the_neck_of_a_funnel_is_reached(void **state) {
    const Sample *sample = sample_of(*state, funnel, (Settings){4, 60000, .lanes = LANES});
    assert_float_equal(moment(sample, 0, 0, 1), 0, 0.15);
    assert_float_equal(moment(sample, 0, 0, 2), 4, 0.4);
    assert_float_equal(share_below(sample, 0, -4), 0.02275, 0.008);
}

/* Every coordinate has an sd of 100 given the others, and their sum has one of 0.1 more or less. */
static double ridge(long size, const double *point, double *gradient) {
    double sum = -5, value = 0;
    for (long i = 0; i < size; i++)
        sum += point[i];
    for (long i = 0; i < size; i++) {
        value -= point[i] * point[i] / 2e4;
        gradient[i] = -point[i] / 1e4 - 100 * sum;
    }
    return value - 50 * sum * sum;
}

static void a_narrow_ridge_costs_few_steps(void **state) {
    for (long size = 10; size <= MOST_SIZE; size += MOST_SIZE - 10) {
        const Sample *sample = sample_of(*state, ridge, (Settings){size, .lanes = LANES, .evaluations = 3e5});
        assert_true(sample->diagnostics.effective >= WANTED_DRAWS);
        assert_float_equal(sqrt(moment(sample, 0, 0, 2)), (100 * sqrt(1 - 1 / (double)size)), 10);
    }
}

/* A quarter of the mass is a standard normal, and the rest is at 12 with an sd of 0.3. */
static double two_peaks(long size, const double *point, double *gradient) {
    double near = log(0.25), far = log(0.75);
    for (long i = 0; i < size; i++) {
        near -= point[i] * point[i] / 2;
        far -= pow((point[i] - 12) / 0.3, 2) / 2 + log(0.3);
    }
    double total = fmax(near, far) + log1p(exp(-fabs(near - far)));
    for (long i = 0; i < size; i++)
        gradient[i] = -exp(near - total) * point[i] - exp(far - total) * (point[i] - 12) / 0.09;
    return total;
}

static void modes_get_their_own_weights(void **state) {
    const Sample *sample = sample_of(*state, two_peaks, (Settings){2, 8000, .lanes = LANES});
    assert_float_equal(share_below(sample, 0, 6), 0.25, 0.03);
}

static void threads_change_no_bit(void **state) {
    const Sample *one = sample_of(*state, funnel, (Settings){3, .lanes = 1, .workers = 1});
    const Sample *three = sample_of(*state, funnel, (Settings){3, .lanes = 1, .workers = 3});
    assert_int_equal(one->diagnostics.draws, three->diagnostics.draws);
    assert_memory_equal(one->values, three->values, (size_t)(3 * one->diagnostics.draws) * sizeof(double));
}

static void too_few_evaluations_give_no_draws(void **state) {
    assert_int_equal(
        sample_of(*state, funnel, (Settings){4, .lanes = LANES, .evaluations = 2000})->diagnostics.draws, 0);
}

/* An autoregression's draws are worth (1 - rho) / (1 + rho) of their number. */
static void effective_draws_and_r_hat_follow_theory(void **state) {
    const long chains = 4, length = 20000;
    double *values = NEW(*state, double, chains *length);
    Random random = {.seed = 1};
    for (long i = 1; i < chains * length; i++)
        values[i] = 0.8 * values[i - 1] + 0.6 * random_normal(&random);
    Diagnostics mixed, shifted, stretched;
    diagnose_chains(*state, values, 1, chains, length, &mixed);
    assert_float_equal((mixed.effective / (double)(chains * length)), (1.0 / 9), 0.012);
    assert_true(mixed.r_hat < 1.002);
    for (long i = 0; i < length; i++)
        values[i] *= 3;
    diagnose_chains(*state, values, 1, chains, length, &stretched);
    assert_true(stretched.r_hat > 1.1);
    for (long i = 0; i < length; i++)
        values[i] = values[i] / 3 + 1;
    diagnose_chains(*state, values, 1, chains, length, &shifted);
    assert_float_equal(shifted.r_hat, sqrt(1 + 3.0 / 16 * 8 / 7), 0.02);
}

static void the_shape_of_a_pareto_tail_is_recovered(void **state) {
    const long count = 40000;
    double *logs = NEW(*state, double, count);
    for (int tenths = 2; tenths <= 10; tenths += 4) {
        Random random = {.seed = 2};
        for (long i = 0; i < count; i++)
            logs[i] = -tenths / 10.0 * log(random_uniform(&random));
        assert_float_equal(pareto_smooth(*state, count, logs), (tenths / 10.0), 0.15);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(skewed_moments_and_tails_are_right),
        cmocka_unit_test(the_neck_of_a_funnel_is_reached),
        cmocka_unit_test(a_narrow_ridge_costs_few_steps),
        cmocka_unit_test(modes_get_their_own_weights),
        cmocka_unit_test(threads_change_no_bit),
        cmocka_unit_test(too_few_evaluations_give_no_draws),
        cmocka_unit_test(effective_draws_and_r_hat_follow_theory),
        cmocka_unit_test(the_shape_of_a_pareto_tail_is_recovered),
    };
    return cmocka_run_group_tests(tests, create_context, destroy_context);
}

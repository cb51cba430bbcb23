#include "runtime/linalg/envelope.h"

#include <math.h>
#include <stdbool.h>

static DoubleDouble normalised(double high, double low) {
    double sum = high + low;
    return (DoubleDouble){sum, low - (sum - high)};
}

static DoubleDouble plus(DoubleDouble a, DoubleDouble b) {
    double sum = a.high + b.high, from_b = sum - a.high;
    return normalised(sum, (a.high - (sum - from_b)) + (b.high - from_b) + a.low + b.low);
}

static DoubleDouble times(DoubleDouble a, DoubleDouble b) {
    double product = a.high * b.high;
    return (DoubleDouble){product, fma(a.high, b.high, -product) + a.high * b.low + a.low * b.high};
}

static DoubleDouble less_product(DoubleDouble from, DoubleDouble a, DoubleDouble b) {
    return plus(from, times((DoubleDouble){-a.high, -a.low}, b));
}

static DoubleDouble over(DoubleDouble a, DoubleDouble b) {
    DoubleDouble quotient = {a.high / b.high, 0};
    return normalised(quotient.high, less_product(a, quotient, b).high / b.high);
}

static DoubleDouble root_of(DoubleDouble a) {
    DoubleDouble root = {sqrt(a.high), 0};
    return normalised(root.high, less_product(a, root, root).high / (2 * root.high));
}

void envelope_add_row(Envelope envelope, DoubleDouble *normal, long count, const long *places,
                      const double *values) {
    for (long a = 0; a < count; a++)
        for (long b = 0; b < count; b++)
            if (places[b] <= places[a]) {
                DoubleDouble *entry = &normal[envelope_at(envelope, places[a], places[b])];
                *entry = plus(*entry, times((DoubleDouble){values[a], 0}, (DoubleDouble){values[b], 0}));
            }
}

/* Leaves the square of the diagonal entry. A diagonal of 0 marks a column that was left out. */
static void eliminate_row(Envelope envelope, DoubleDouble *normal, long i) {
    DoubleDouble *row = normal + envelope_at(envelope, i, 0);
    long first = envelope_first(envelope, i);
    for (long j = first; j <= i; j++) {
        const DoubleDouble *other = normal + envelope_at(envelope, j, 0);
        long from = envelope_first(envelope, j);
        for (long k = from > first ? from : first; k < j; k++)
            row[j] = less_product(row[j], row[k], other[k]);
        if (j < i)
            row[j] = other[j].high != 0 ? over(row[j], other[j]) : (DoubleDouble){0};
    }
}

double envelope_least_squares(Envelope envelope, DoubleDouble *normal, double dependent, double *factor,
                              double *solution) {
    double least = 1;
    for (long i = 0; i < envelope.size; i++) {
        long diagonal = envelope_at(envelope, i, i);
        double square = normal[diagonal].high;
        eliminate_row(envelope, normal, i);
        bool kept = normal[diagonal].high > dependent * square;
        least = kept ? fmin(least, normal[diagonal].high / square) : least;
        normal[diagonal] = kept ? root_of(normal[diagonal]) : (DoubleDouble){0};
        for (long k = envelope.start[i]; k <= diagonal; k++)
            factor[k] = kept ? normal[k].high : 0;
        if (!kept)
            factor[diagonal] = square > 0 && isfinite(square) ? sqrt(square) : 1;
    }
    eliminate_row(envelope, normal, envelope.size);
    DoubleDouble *right = normal + envelope.start[envelope.size];
    for (long i = envelope.size - 1; i >= 0; i--) {
        const DoubleDouble *row = normal + envelope_at(envelope, i, 0);
        DoubleDouble value = row[i].high != 0 ? over(right[i], row[i]) : (DoubleDouble){0};
        for (long k = envelope_first(envelope, i); k < i && value.high != 0; k++)
            right[k] = less_product(right[k], value, row[k]);
        solution[i] = isfinite(value.high) ? value.high : 0;
    }
    return least;
}

void envelope_multiply_transposed(Envelope envelope, const double *lower, const long *at, double *vector,
                                  long stride) {
    for (long i = 0; i < envelope.size; i++) {
        const double *row = lower + envelope_at(envelope, i, 0);
        double value = vector[at[i] * stride];
        for (long k = envelope_first(envelope, i); k < i; k++)
            vector[at[k] * stride] += row[k] * value;
        vector[at[i] * stride] = row[i] * value;
    }
}

void envelope_solve_transposed(Envelope envelope, const double *lower, const long *at, double *vector,
                               long stride) {
    for (long i = envelope.size - 1; i >= 0; i--) {
        const double *row = lower + envelope_at(envelope, i, 0);
        double value = vector[at[i] * stride] /= row[i];
        for (long k = envelope_first(envelope, i); k < i; k++)
            vector[at[k] * stride] -= row[k] * value;
    }
}

void envelope_solve(Envelope envelope, const double *lower, const long *at, double *vector, long stride) {
    for (long i = 0; i < envelope.size; i++) {
        const double *row = lower + envelope_at(envelope, i, 0);
        double value = vector[at[i] * stride];
        for (long k = envelope_first(envelope, i); k < i; k++)
            value -= row[k] * vector[at[k] * stride];
        vector[at[i] * stride] = value / row[i];
    }
}

/* Seeded quasi-definite systems, and their dense inverses from LAPACK. */
#ifndef TACIT_TESTS_SPARSE_SYSTEM_H
#define TACIT_TESTS_SPARSE_SYSTEM_H

#include "runtime/linalg/pattern.h"
#include "runtime/support/random.h"

#include <lapacke.h>
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

/* Entries 0 and 1 are the diagonals of positive and negative unknowns, and dominate their rows. */
typedef struct {
    Context *context;
    Random random;
    LIST(bool) negative;
    LIST(Triplet) triplets;
    int unknowns, entries;
    const Pattern *pattern;
} System;

/* `copies` of `blocks` blocks, all tied to `shared` last unknowns. */
typedef struct {
    int copies, blocks, largest_block, shared;
    double density;
    bool same_entries;
    int band; /* if not 0, how far back a block is tied */
} Shape;

static inline void tie(System *system, int row, int column, int entry) {
    PUSH(system->context, system->triplets, (Triplet){row, column, entry});
    system->entries = MAX(system->entries, entry + 1);
}

static inline int add_unknown(System *system, bool negative) {
    PUSH(system->context, system->negative, negative);
    tie(system, system->unknowns, system->unknowns, negative);
    return system->unknowns++;
}

/* Ties the latest unknown to each from `first` on, itself included, by chance and in either order. */
static inline void tie_back(System *system, Random *random, int first, double density, int *entry) {
    int last = system->unknowns - 1;
    for (int other = first; other <= last; other++)
        if (random_uniform(random) < density) {
            bool flip = random_below(random, 2);
            tie(system, flip ? last : other, flip ? other : last, *entry);
            *entry += random_uniform(random) < 0.8;
        }
}

static inline void add_copy(System *system, Shape shape, Random random, int entry) {
    int start = system->unknowns;
    for (int block = 0; block < shape.blocks; block++) {
        bool negative = random_below(&random, 2);
        int first = system->unknowns;
        for (long size = shape.largest_block - random_below(&random, shape.largest_block / 2 + 1); size;
             size--) {
            add_unknown(system, negative);
            tie_back(system, &random, first, 0.9, &entry);
            tie_back(system, &random, shape.band ? MAX(start, first - shape.band) : start, shape.density,
                     &entry);
        }
    }
}

static inline System random_system(Context *context, uint64_t seed, Shape shape) {
    System system = {context, {.seed = seed}, .entries = 2};
    for (int copy = 0; copy < shape.copies; copy++)
        add_copy(&system, shape, (Random){.seed = seed, .stream = 1},
                 shape.same_entries ? 2 : system.entries);
    int own = system.unknowns, size = own / shape.copies;
    for (int i = 0; i < shape.shared; i++) {
        int unknown = add_unknown(&system, i < shape.shared / 2), entry = system.entries;
        tie_back(&system, &system.random, own, 0.7, &entry);
        for (int place = 0; place < size; place++)
            if (random_uniform(&system.random) < 0.5) {
                entry = system.entries;
                for (int other = place; other < own; other += size)
                    tie(&system, other, unknown, entry);
            }
    }
    system.pattern = pattern_analyse(context, system.unknowns, system.negative.items, system.entries,
                                     system.triplets.count, system.triplets.items);
    return system;
}

static inline double *random_values(System *system, long count) {
    double *values = NEW(system->context, double, count);
    for (long i = 0; i < count; i++)
        values[i] = 2 * random_uniform(&system->random) - 1;
    return values;
}

/* [count][entry] */
static inline double *random_entries(System *system, long count) {
    double *entries = random_values(system, count * system->entries);
    for (double *own = entries; own < entries + count * system->entries; own += system->entries) {
        own[0] += 4 + 4 * sqrt(system->unknowns);
        own[1] -= 4 + 4 * sqrt(system->unknowns);
    }
    return entries;
}

typedef struct {
    long size;
    double logdet, *inverse;
} Dense;

static inline Dense dense_oracle(const System *system, const double *entries) {
    long size = system->unknowns;
    Dense dense = {size, 0, NEW(system->context, double, size *size)};
    for (long k = 0; k < system->triplets.count; k++) {
        Triplet t = system->triplets.items[k];
        dense.inverse[t.column * size + t.row] = dense.inverse[t.row * size + t.column] += entries[t.entry];
    }
    int *swaps = NEW(system->context, int, size), n = (int)size;
    assert_int_equal(LAPACKE_dgetrf(LAPACK_COL_MAJOR, n, n, dense.inverse, n, swaps), 0);
    for (long i = 0; i < size; i++)
        dense.logdet += log(fabs(dense.inverse[i * size + i]));
    assert_int_equal(LAPACKE_dgetri(LAPACK_COL_MAJOR, n, dense.inverse, n, swaps), 0);
    return dense;
}

static inline double dot(long count, const double *a, const double *b) {
    double sum = 0;
    for (long i = 0; i < count; i++)
        sum += a[i] * b[i];
    return sum;
}

static inline double *dense_solve(const System *system, Dense dense, const double *right) {
    double *solution = NEW(system->context, double, dense.size);
    for (long i = 0; i < dense.size; i++)
        solution[i] = dot(dense.size, dense.inverse + i * dense.size, right);
    return solution;
}

static inline double *dense_logdet_gradient(const System *system, Dense dense) {
    double *gradient = NEW(system->context, double, system->entries);
    for (long k = 0; k < system->triplets.count; k++) {
        Triplet t = system->triplets.items[k];
        gradient[t.entry] += (t.row == t.column ? 1 : 2) * dense.inverse[t.row * dense.size + t.column];
    }
    return gradient;
}

/* Adds the gradient of a' M b, times `scale`. */
static inline void add_dense_outer(const System *system, double scale, const double *a, const double *b,
                                   double *gradient) {
    for (long k = 0; k < system->triplets.count; k++) {
        Triplet t = system->triplets.items[k];
        gradient[t.entry] +=
            scale * (a[t.row] * b[t.column] + (t.row == t.column ? 0 : a[t.column] * b[t.row]));
    }
}

#endif

/* Least squares by normal equations in double-double arithmetic, which are as accurate as a QR factorisation
 * in float64. Triangles are stored by their envelope, so a design with an intercept for each of many groups
 * costs time linear in the groups. */
#ifndef TACIT_LINALG_ENVELOPE_H
#define TACIT_LINALG_ENVELOPE_H

/* The sum of its two parts. */
typedef struct {
    double high, low;
} DoubleDouble;

/* Row i of a lower triangle lies from start[i] up to start[i + 1], and ends on the diagonal. */
typedef struct {
    long size;
    long *start;
} Envelope;

static inline long envelope_first(Envelope envelope, long row) {
    return row + 1 - (envelope.start[row + 1] - envelope.start[row]);
}
static inline long envelope_at(Envelope envelope, long row, long column) {
    return envelope.start[row + 1] - 1 - row + column;
}

/* A normal matrix has one more row than its envelope's size, a full one, for the target. */
static inline long envelope_normal_size(Envelope envelope) { return envelope.start[envelope.size + 1]; }
/* Adds the outer product of one sparse row of the design. The target's place is `envelope.size`. */
void envelope_add_row(Envelope envelope, DoubleDouble *normal, long count, const long *places,
                      const double *values);
/* Destroys `normal`, and writes its Cholesky factor and the solution. A column is left out if the share of
 * its square that earlier ones do not explain is below `dependent`: it is then 0 in the solution, and
 * orthogonal to the rest in the factor. Returns the smallest such share that was kept. */
double envelope_least_squares(Envelope envelope, DoubleDouble *normal, double dependent, double *factor,
                              double *solution);

/* For a triangle L, in place on the entries vector[at[i] * stride]: L' v, inv(L') v and inv(L) v. */
void envelope_multiply_transposed(Envelope envelope, const double *lower, const long *at, double *vector,
                                  long stride);
void envelope_solve_transposed(Envelope envelope, const double *lower, const long *at, double *vector,
                               long stride);
void envelope_solve(Envelope envelope, const double *lower, const long *at, double *vector, long stride);

#endif

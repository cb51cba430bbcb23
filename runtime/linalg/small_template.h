/* The steps on one small front, for engine_template.h; fronts.h has the notation.
 *
 * Each takes the number of pivots `p` first and is inlined. Where `p` is a constant its loops unroll, and
 * the row that it works on stays in registers. */

#define KERNEL TARGET static inline __attribute__((always_inline))
#if UNROLLED_PIVOTS
#define UNROLL _Pragma("GCC unroll 12")
#else
#define UNROLL
#endif
/* Runs `i` from `begin` up to `end`. */
/* NOLINTNEXTLINE(bugprone-macro-parentheses): the first argument is a name to declare */
#define EACH(i, begin, end) UNROLL for (long i = (begin); i < (end); i++)
#define ZERO ((Element){0})

#define SIZED_CASE(size, kernel, ...)                                                                        \
    case size:                                                                                               \
        if ((size) <= UNROLLED_PIVOTS)                                                                       \
            kernel(size, class, __VA_ARGS__);                                                                \
        break
/* Calls a kernel on `class`, with a constant number of pivots if there are few. */
#define SIZED(...)                                                                                           \
    do {                                                                                                     \
        switch (class->pivots <= UNROLLED_PIVOTS ? class->pivots : 0) {                                      \
            SIZED_CASE(1, __VA_ARGS__);                                                                      \
            SIZED_CASE(2, __VA_ARGS__);                                                                      \
            SIZED_CASE(3, __VA_ARGS__);                                                                      \
            SIZED_CASE(4, __VA_ARGS__);                                                                      \
            SIZED_CASE(5, __VA_ARGS__);                                                                      \
            SIZED_CASE(6, __VA_ARGS__);                                                                      \
            SIZED_CASE(7, __VA_ARGS__);                                                                      \
            SIZED_CASE(8, __VA_ARGS__);                                                                      \
            SIZED_CASE(9, __VA_ARGS__);                                                                      \
            SIZED_CASE(10, __VA_ARGS__);                                                                     \
            SIZED_CASE(11, __VA_ARGS__);                                                                     \
            SIZED_CASE(12, __VA_ARGS__);                                                                     \
        default:                                                                                             \
            UNSIZED(__VA_ARGS__);                                                                            \
        }                                                                                                    \
    } while (0)
#define UNSIZED(kernel, ...) kernel(MAX(1, MIN(class->pivots, MOST_PIVOTS)), class, __VA_ARGS__)

/* out = lower in */
KERNEL void lower_times(long p, const Element *lower, const Element *in, Element *out) {
    EACH(i, 0, p) {
        Element sum = lower[i * p] * in[0];
        EACH(k, 1, i + 1) sum += lower[i * p + k] * in[k];
        out[i] = sum;
    }
}

/* out = lower' in */
KERNEL void upper_times(long p, const Element *lower, const Element *in, Element *out) {
    EACH(i, 0, p) {
        Element sum = lower[i * p + i] * in[i];
        EACH(k, i + 1, p) sum += lower[k * p + i] * in[k];
        out[i] = sum;
    }
}

/* Replaces F11 by inv(L), and F21 by W. The row operations that clear a column are applied to the
 * identity too, in the cells that they vacate; square roots come last, so that no pivot waits for one. */
KERNEL void small_factorise(long p, const Class *class, Element *panel) {
    Element row[MOST_PIVOTS];
    double sign = class->sign;
    EACH(j, 0, p) {
        Element pivot = panel[j * p + j], reciprocal = 1.0 / pivot;
        EACH(k, 0, j) row[k] = panel[j * p + k];
        EACH(k, j + 1, p) row[k] = panel[k * p + j];
        EACH(i, j + 1, p) {
            Element multiple = -row[i] * reciprocal;
            EACH(k, 0, j) panel[i * p + k] += multiple * row[k];
            panel[i * p + j] = multiple;
            EACH(k, j + 1, i + 1) panel[i * p + k] += multiple * row[k];
        }
        /* The second term is NaN if the pivot is infinite. */
        Element root = element_root(reciprocal * sign + pivot * 0.0);
        EACH(k, 0, j) panel[j * p + k] = row[k] * root;
        panel[j * p + j] = root;
    }
    for (Element *below = panel + p * p, *end = below + class->boundary * p; below < end; below += p) {
        EACH(k, 0, p) row[k] = below[k];
        lower_times(p, panel, row, below);
    }
}

/* Adds scale W W' to the places `map` of a front. */
KERNEL void small_update(long p, const Class *class, const Element *panel, double scale, const int *map,
                         Element *front, long size) {
    const Element *below = panel + p * p;
    for (long i = 0, boundary = class->boundary; i < boundary; i++) {
        Element row[MOST_PIVOTS], *target = front + map[i] * size;
        EACH(k, 0, p) row[k] = below[i * p + k] * scale;
        for (long j = 0; j <= i; j++) {
            Element sum = target[map[j]];
            EACH(k, 0, p) sum += row[k] * below[j * p + k];
            target[map[j]] = sum;
        }
    }
}

/* Given Z22, both of its triangles, completes the front's part of inv(M), summed over the m members:
 * with H = -s W inv(L), Z21 = Z22 H and Z11 = m s inv(L)' inv(L) + H' Z21. */
KERNEL void small_invert(long p, const Class *class, const Element *panel, Element *front, Element *slopes) {
    long boundary = class->boundary, size = p + boundary;
    double sign = class->sign, weight = sign * class->member_count;
    Element row[MOST_PIVOTS], *below = front + p * size;
    for (long i = 0; i < boundary; i++) {
        EACH(k, 0, p) row[k] = panel[(p + i) * p + k] * -sign;
        upper_times(p, panel, row, slopes + i * p);
    }
    for (long i = 0; i < boundary; i++) {
        EACH(k, 0, p) row[k] = ZERO;
        for (long j = 0; j < boundary; j++)
            EACH(k, 0, p) row[k] += below[i * size + p + j] * slopes[j * p + k];
        EACH(k, 0, p) below[i * size + k] = row[k];
    }
    EACH(i, 0, p) {
        EACH(k, 0, i + 1) row[k] = ZERO;
        EACH(j, i, p) EACH(k, 0, i + 1) row[k] += panel[j * p + i] * panel[j * p + k];
        EACH(k, 0, i + 1) row[k] *= weight;
        for (long j = 0; j < boundary; j++)
            EACH(k, 0, i + 1) row[k] += slopes[j * p + i] * below[j * size + k];
        EACH(k, 0, i + 1) front[i * size + k] = row[k];
    }
}

/* y = inv(L) x1 replaces x1, and x2 loses s W y. */
KERNEL void small_forward(long p, const Class *class, const Element *panel, const int *unknowns, Element *x) {
    Element given[MOST_PIVOTS], solved[MOST_PIVOTS];
    EACH(k, 0, p) given[k] = x[unknowns[k]];
    lower_times(p, panel, given, solved);
    EACH(k, 0, p) x[unknowns[k]] = solved[k];
    double sign = class->sign;
    for (long i = p, size = p + class->boundary; i < size; i++) {
        Element sum = panel[i * p] * solved[0];
        EACH(k, 1, p) sum += panel[i * p + k] * solved[k];
        x[unknowns[i]] -= sum * sign;
    }
}

/* s inv(L)' (y - W' x2) replaces y. */
KERNEL void small_backward(long p, const Class *class, const Element *panel, const int *unknowns,
                           Element *x) {
    Element given[MOST_PIVOTS], solved[MOST_PIVOTS];
    EACH(k, 0, p) given[k] = x[unknowns[k]];
    for (long i = p, size = p + class->boundary; i < size; i++)
        EACH(k, 0, p) given[k] -= panel[i * p + k] * x[unknowns[i]];
    upper_times(p, panel, given, solved);
    double sign = class->sign;
    EACH(k, 0, p) x[unknowns[k]] = solved[k] * sign;
}

/* An Engine, written once for any element. The file that includes this defines:
 *
 *   ENGINE                the engine's name
 *   Element, ElementBits  a double or a vector of them, and unsigned integers of the same shape
 *   element_root, element_log
 *   TARGET                the attribute that chooses the instruction set
 *   UNROLLED_PIVOTS       the most pivots, up to 12, for which a front has code of its own size */
#include "runtime/linalg/lanes.h"
#include "runtime/linalg/large.h"

#include <math.h>
#include <string.h>

#ifndef __clang__
/* Fuse multiplications with additions, and keep short loops from becoming library calls. */
#pragma GCC optimize("fp-contract=fast", "no-tree-loop-distribute-patterns")
/* A kernel's rows are written before they are read, but GCC cannot tell when their length varies. */
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif

/* Only plain doubles can go to OpenBLAS. */
#define WITH_LARGE_FRONTS (sizeof(Element) == sizeof(double))
enum { MOST_PIVOTS = WITH_LARGE_FRONTS ? (int)SMALL_PIVOTS : (int)LANE_PIVOTS };

enum { LONG_ROW = 16 }; /* worth a call of the C library */

#include "runtime/linalg/small_template.h"

#define IS_LARGE(class) (WITH_LARGE_FRONTS && class_is_large(class))
#define DOUBLES(elements) ((double *)(elements))

KERNEL bool keeps_square(const Class *class) { return WITH_LARGE_FRONTS && class_keeps_square(class); }

KERNEL void clear_lower(Element *matrix, long size) {
    for (long i = 0; i < size; i++)
        if (i >= LONG_ROW)
            memset(matrix + i * size, 0, (i + 1) * sizeof(Element));
        else
            for (long j = 0; j <= i; j++)
                matrix[i * size + j] = ZERO;
}

KERNEL void add_entries(const Class *class, const Element *entries, Element *front, long step) {
    for (const Triplet *cell = class->cells, *end = cell + class->cell_count; cell < end; cell++)
        front[cell->row * step + cell->column] += entries[cell->entry];
}

/* Adds a multiple of a symmetric matrix to the places `map` of a front. */
KERNEL void add_block(long count, const Element *block, long step, double scale, const int *map,
                      Element *front, long size) {
    for (long i = 0; i < count; i++) {
        Element *target = front + map[i] * size;
        for (long j = 0; j <= i; j++)
            target[map[j]] += block[i * step + j] * scale;
    }
}

/* Adds `copies` of -s W W' to the places `map` of a front. */
TARGET static void add_update(Work work, const Class *class, const Element *factor, double copies,
                              const int *map, Element *front, long size) {
    const Element *panel = factor + class->panel;
    double scale = -copies * class->sign;
    if (IS_LARGE(class)) {
        Element *square = (Element *)work.scratch + work.pattern->blocks;
        large_square(class, DOUBLES(panel), DOUBLES(square), work);
        add_block(class->boundary, square, class->boundary, scale, map, front, size);
    } else
        SIZED(small_update, panel, scale, map, front, size);
}

/* Assembles a front that has children in its block, and copies its pivots' columns to the panel. */
TARGET static void assemble(Work work, const Class *class, const Element *entries, Element *factor) {
    Element *blocks = (Element *)work.scratch, *front = blocks + class->block, *panel = factor + class->panel;
    long size = class_size(class), pivots = class->pivots;
    clear_lower(front, size);
    add_entries(class, entries, front, size);
    for (const Edge *edge = class->children; edge < class->children + class->child_count; edge++) {
        const Class *child = &work.pattern->classes[edge->child];
        long step = class_size(child);
        if (child->child_count)
            add_block(child->boundary, blocks + child->block + child->pivots * (step + 1), step, edge->copies,
                      edge->map, front, size);
        else if (keeps_square(child))
            add_block(child->boundary, blocks + child->block, child->boundary, -edge->copies * child->sign,
                      edge->map, front, size);
        else
            add_update(work, child, factor, edge->copies, edge->map, front, size);
    }
    for (long i = 0; i < size && pivots >= LONG_ROW; i++) {
        long length = MIN(i + 1, pivots);
        memcpy(panel + i * pivots, front + i * size, length * sizeof(Element));
        memset(panel + i * pivots + length, 0, (pivots - length) * sizeof(Element));
    }
    for (long i = 0; i < size && pivots < LONG_ROW; i++) {
        long j = 0;
        for (; j < MIN(i + 1, pivots); j++)
            panel[i * pivots + j] = front[i * size + j];
        for (; j < pivots; j++)
            panel[i * pivots + j] = ZERO;
    }
}

/* Adds the members' log |det F11|. Exponents are summed apart from mantissas, whose product cannot
 * overflow, so that one logarithm serves the front. */
KERNEL void add_logdet(const Class *class, const Element *panel, Element *logdet) {
    typedef union {
        Element number;
        ElementBits bits;
    } Parts;
    const unsigned long long fraction = (1ULL << 52) - 1, one = 1023ULL << 52, two_to_52 = 1075ULL << 52;
    Element mantissas = ZERO + 1.0, exponents = ZERO;
    for (long i = 0, pivots = class->pivots; i < pivots; i++) {
        Parts root = {panel[i * pivots + i]};
        mantissas *= (Parts){.bits = (root.bits & fraction) | one}.number;
        Element biased = (Parts){.bits = root.bits >> 52 | two_to_52}.number;
        exponents += biased - (0x1p52 + 1023) + root.number * 0.0; /* NaN unless the root is finite */
    }
    *logdet -= (element_log(mantissas) + exponents * M_LN2) * (2.0 * class->member_count);
}

/* Where a pattern has many classes, threads share out stretches of them, and take those that are small and
 * wait for no other. One thread then takes the rest, in the stretches that have any. */
enum { SHORTEST_STRETCH = 1024, MOST_STRETCHES = 64 };

typedef struct {
    const Class *begin, *end;
} Stretch;

KERNEL int stretch_count(const Pattern *pattern) {
    return MAX(MIN(pattern->class_count / SHORTEST_STRETCH, MOST_STRETCHES), 1);
}

KERNEL Stretch stretch_of(const Pattern *pattern, long number) {
    long count = stretch_count(pattern);
    return (Stretch){pattern->classes + pattern->class_count * number / count,
                     pattern->classes + pattern->class_count * (number + 1) / count};
}

KERNEL bool is_small_leaf(const Class *class) { return !class->child_count && !IS_LARGE(class); }

typedef enum { TAKE_ALL, TAKE_APART, TAKE_REST } Take;

KERNEL bool is_taken(Take take, bool apart) { return take == TAKE_ALL || apart == (take == TAKE_APART); }

/* Adds to `total` the log determinant of what it takes, and returns whether it left any. */
TARGET static bool factorise_stretch(Work work, Stretch stretch, Take take, const Element *entries,
                                     Element *factor, Element *total) {
    const Pattern *pattern = work.pattern;
    Element logdet = *total;
    bool left = false;
    for (const Class *class = stretch.begin; class < stretch.end; ++class) {
        if (!is_taken(take, is_small_leaf(class))) {
            left = true;
            continue;
        }
        if (IS_LARGE(class) && deadline_cuts(work.deadline))
            break;
        Element *panel = factor + class->panel;
        if (class->child_count)
            assemble(work, class, entries, factor);
        else {
            memset(panel, 0, class_size(class) * class->pivots * sizeof(Element));
            add_entries(class, entries, panel, class->pivots);
        }
        if (IS_LARGE(class))
            logdet += class->member_count * large_factorise(class, DOUBLES(panel), work);
        else {
            SIZED(small_factorise, panel);
            add_logdet(class, panel, &logdet);
        }
        if (class->child_count && class->boundary)
            add_update(work, class, factor, 1, pattern->identity + class->pivots,
                       (Element *)work.scratch + class->block, class_size(class));
        else if (keeps_square(class))
            large_square(class, DOUBLES(panel), work.scratch + class->block, work);
    }
    *total = logdet;
    return left;
}

TARGET static void factorise(Work work, const double *entry_values, double *factor_values) {
    const Element *entries = (const Element *)entry_values;
    Element *factor = (Element *)factor_values;
    int count = stretch_count(work.pattern);
    factor[0] = ZERO;
    if (count == 1) {
        factorise_stretch(work, stretch_of(work.pattern, 0), TAKE_ALL, entries, factor, factor);
        return;
    }
    Element logdets[MOST_STRETCHES] = {0};
    bool left[MOST_STRETCHES];
#pragma omp parallel for schedule(static) num_threads(work.threads)
    for (int i = 0; i < count; i++)
        left[i] =
            factorise_stretch(work, stretch_of(work.pattern, i), TAKE_APART, entries, factor, &logdets[i]);
    for (int i = 0; i < count; i++) {
        factor[0] += logdets[i];
        if (left[i])
            factorise_stretch(work, stretch_of(work.pattern, i), TAKE_REST, entries, factor, factor);
    }
}

/* Sums the inverse on a class's boundary from its parents' fronts, and mirrors it if asked to. */
KERNEL void gather_boundary(Work work, const Class *class, Element *corner, bool mirror) {
    long size = class_size(class), boundary = class->boundary;
    for (const Edge *edge = class->parents; edge < class->parents + class->parent_count; edge++) {
        const Class *parent = &work.pattern->classes[edge->parent];
        const Element *above = (const Element *)work.scratch + parent->block;
        const int *map = edge->map;
        double copies = edge->copies;
        bool first = edge == class->parents;
        for (long i = 0, step = class_size(parent); i < boundary; i++) {
            const Element *source = above + map[i] * step;
            for (long j = 0; j <= i; j++) {
                Element sum = source[map[j]] * copies;
                if (!first)
                    sum += corner[i * size + j];
                corner[i * size + j] = sum;
                if (mirror)
                    corner[j * size + i] = sum;
            }
        }
    }
}

/* Adds `term`, an expression in `cell`, to each cell's entry. Neighbours that share an entry are summed
 * in a register first, or each would wait for the store of the one before. */
#define ADD_TO_ENTRIES(gradient, begin, end, term)                                                           \
    for (const Triplet *cell = (begin), *last = (end); cell < last;) {                                       \
        int entry = cell->entry;                                                                             \
        Element sum = (gradient)[entry];                                                                     \
        for (; cell < last && cell->entry == entry; cell++)                                                  \
            sum += (term);                                                                                   \
        (gradient)[entry] = sum;                                                                             \
    }

KERNEL void collect_entries(const Class *class, const Element *front, Element *gradient) {
    const Triplet *diagonal = class->cells + class->mirrored_count;
    long size = class_size(class);
    ADD_TO_ENTRIES(gradient, class->cells, diagonal, front[cell->row * size + cell->column] * 2.0)
    ADD_TO_ENTRIES(gradient, diagonal, class->cells + class->cell_count, front[cell->row * (size + 1)])
}

/* The gradient is inv(M) on the pattern. It is linear in each front's part of inv(M), so the members of
 * a class are summed before the work is done. */
TARGET static void logdet_gradient(Work work, const double *factor_values, double *gradient_values) {
    const Pattern *pattern = work.pattern;
    const Element *factor = (const Element *)factor_values, failure = factor[0] * 0.0;
    Element *gradient = (Element *)gradient_values, *blocks = (Element *)work.scratch;
    for (long i = 0, entries = pattern->entries; i < entries; i++)
        gradient[i] = failure;
    for (int number = pattern->class_count - 1; number >= 0; number--) {
        const Class *class = &pattern->classes[number];
        long size = class_size(class);
        Element *spare = blocks + pattern->blocks,
                *front = class->child_count ? blocks + class->block : spare;
        Element *slopes = class->child_count ? spare : spare + size * size;
        if (IS_LARGE(class)) {
            if (deadline_cuts(work.deadline))
                return;
            gather_boundary(work, class, front + class->pivots * (size + 1), false);
            large_invert(class, DOUBLES(factor + class->panel), DOUBLES(front), DOUBLES(slopes), work);
        } else {
            gather_boundary(work, class, front + class->pivots * (size + 1), true);
            SIZED(small_invert, factor + class->panel, front, slopes);
        }
        collect_entries(class, front, gradient);
    }
}

TARGET static void sweep(const Class *class, const Element *factor, Columns columns, bool forward,
                         double *scratch) {
    const Element *panel = factor + class->panel;
    if (WITH_LARGE_FRONTS && large_sweep_pays(class, columns)) {
        large_sweep(class, DOUBLES(panel), columns, forward, scratch);
        return;
    }
    for (long side = 0; side < columns.sides; side++)
        for (long member = 0; member < columns.member_count; member++) {
            Element *x = (Element *)columns.values + side * columns.step;
            if (forward)
                SIZED(small_forward, panel, columns.members[member], x);
            else
                SIZED(small_backward, panel, columns.members[member], x);
        }
}

KERNEL Columns all_columns(Work work, const Class *class, long sides, const double *vectors) {
    return (Columns){DOUBLES(vectors), work.pattern->unknowns, sides, class->members, class->member_count};
}

/* A leaf goes forward apart only if it has no boundary to add to. Returns whether it left any class. */
TARGET static bool sweep_stretch(Work work, Stretch stretch, Take take, const Element *factor, long sides,
                                 double *vectors, bool forward) {
    bool left = false;
    for (long i = 0; i < stretch.end - stretch.begin; i++) {
        const Class *class = forward ? stretch.begin + i : stretch.end - 1 - i;
        Columns columns = all_columns(work, class, sides, vectors);
        bool apart = take != TAKE_ALL && !class->child_count && !(forward && class->boundary) &&
                     !(WITH_LARGE_FRONTS && large_sweep_pays(class, columns));
        if (is_taken(take, apart))
            sweep(class, factor, columns, forward, work.scratch);
        else
            left = true;
    }
    return left;
}

TARGET static void sweep_by_stretches(Work work, const Element *factor, long sides, double *vectors) {
    int count = stretch_count(work.pattern);
    bool left[MOST_STRETCHES];
#pragma omp parallel for schedule(static) num_threads(work.threads)
    for (int i = 0; i < count; i++)
        left[i] = sweep_stretch(work, stretch_of(work.pattern, i), TAKE_APART, factor, sides, vectors, true);
    for (int i = 0; i < count; i++)
        if (left[i])
            sweep_stretch(work, stretch_of(work.pattern, i), TAKE_REST, factor, sides, vectors, true);
    for (int i = count - 1; i >= 0; i--)
        if (left[i])
            sweep_stretch(work, stretch_of(work.pattern, i), TAKE_REST, factor, sides, vectors, false);
#pragma omp parallel for schedule(static) num_threads(work.threads)
    for (int i = 0; i < count; i++)
        sweep_stretch(work, stretch_of(work.pattern, i), TAKE_APART, factor, sides, vectors, false);
}

TARGET static void solve(Work work, const double *factor_values, long sides, double *vectors) {
    const Element *factor = (const Element *)factor_values, failure = factor[0] * 0.0;
    if (stretch_count(work.pattern) > 1)
        sweep_by_stretches(work, factor, sides, vectors);
    else
        for (int forward = 1; forward >= 0; forward--)
            sweep_stretch(work, stretch_of(work.pattern, 0), TAKE_ALL, factor, sides, vectors, forward);
    if (!WITH_LARGE_FRONTS || isnan(*factor_values * 0.0)) /* one system that has not failed needs no pass */
        for (long i = 0, count = sides * work.pattern->unknowns; i < count; i++)
            ((Element *)vectors)[i] += failure;
}

KERNEL void add_member_outer(const Class *class, const int *unknowns, const Element *a, const Element *b,
                             Element *gradient) {
    const Triplet *diagonal = class->cells + class->mirrored_count;
#define PRODUCT(x, y) ((x)[unknowns[cell->row]] * (y)[unknowns[cell->column]])
    if (a == b) {
        ADD_TO_ENTRIES(gradient, class->cells, diagonal, PRODUCT(a, a) * 2.0)
    } else {
        ADD_TO_ENTRIES(gradient, class->cells, diagonal, PRODUCT(a, b) + PRODUCT(b, a))
    }
    ADD_TO_ENTRIES(gradient, diagonal, class->cells + class->cell_count, PRODUCT(a, b))
#undef PRODUCT
}

TARGET static void add_outer(Work work, long sides, const double *a, const double *b, double *gradient) {
    const Pattern *pattern = work.pattern;
    for (const Class *class = pattern->classes; class < pattern->classes + pattern->class_count; ++class) {
        if (WITH_LARGE_FRONTS && sides * class->member_count >= MANY_COLUMNS) {
            large_add_outer(class, all_columns(work, class, sides, a), all_columns(work, class, sides, b),
                            gradient, work.scratch);
            continue;
        }
        for (long start = 0; start < sides * pattern->unknowns; start += pattern->unknowns)
            for (int member = 0; member < class->member_count; member++)
                add_member_outer(class, class->members[member], (const Element *)a + start,
                                 (const Element *)b + start, (Element *)gradient);
    }
}

const Engine ENGINE = {sizeof(Element) / sizeof(double), factorise, logdet_gradient, solve, add_outer};

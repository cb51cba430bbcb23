#include "runtime/linalg/large.h"
#include "runtime/linalg/ordering.h"
#include "runtime/support/table.h"

#include <stdlib.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

/* Another order is sought only if the given one takes so many flops, and fills so many cells for each that
 * the matrix has. It must then bring the flops down to this share. */
static const double FEW_FLOPS = 1e5, LITTLE_FILL = 1.5, MUCH_FILL = 16, WORTHWHILE = 0.8;

/* What makes two fronts the same. Cells and edges are hashed as multisets, so that none need sorting. */
typedef struct {
    long sign, pivots, boundary;
    uint64_t low, high;
} Signature;

typedef struct {
    Context *context;
    Pattern *pattern;
    const bool *negative;
    Triplet *cells; /* by front */
    long *cell_start;
    long kept_cells; /* the classes' cells are packed at the start of `cells` */
    Edge *edges;     /* by parent */
    long edge_count;
    int *seen;  /* the latest front to list each unknown */
    int *place; /* and its place there */
    int *map;
    Table maps, signatures;
} Analysis;

static void group_cells(Analysis *analysis, long count, const Triplet *triplets) {
    const Tree *tree = &analysis->pattern->tree;
    long *start = analysis->cell_start = NEW(analysis->context, long, tree->count + 2L);
    analysis->cells = NEW(analysis->context, Triplet, count);
    for (const Triplet *t = triplets; t < triplets + count; t++)
        start[tree->owner[MIN(t->row, t->column)] + 2L]++;
    for (long i = 0; i < tree->count; i++)
        start[i + 2] += start[i + 1];
    for (const Triplet *t = triplets; t < triplets + count; t++) {
        Triplet cell = {MAX(t->row, t->column), MIN(t->row, t->column), t->entry};
        analysis->cells[start[tree->owner[cell.column] + 1]++] = cell;
    }
}

static void list_pivots(Context *context, Pattern *pattern) {
    const Tree *tree = &pattern->tree;
    long total = 0;
    for (int i = 0; i < tree->count; i++) {
        int size = tree->fronts[i].pivots + tree->fronts[i].boundary;
        pattern->cost.largest_front = MAX(pattern->cost.largest_front, size);
        total += size;
    }
    int *room = NEW(context, int, total), *listed = NEW(context, int, tree->count);
    for (Front *front = tree->fronts; front < tree->fronts + tree->count; front++) {
        front->unknowns = room;
        room += front->pivots + front->boundary;
    }
    pattern->place = NEW(context, int, pattern->unknowns);
    for (int i = 0; i < pattern->unknowns; i++) {
        pattern->place[i] = listed[tree->owner[i]]++;
        tree->fronts[tree->owner[i]].unknowns[pattern->place[i]] = i;
    }
    context_release(context, listed);
}

static int compare_ints(const void *a, const void *b) { return *(const int *)a - *(const int *)b; }

static int compare_edges(const void *left, const void *right) {
    const Edge *a = left, *b = right;
    return a->child != b->child ? a->child - b->child : a->parent - b->parent;
}

/* Lists are nearly always in order already. */
static void sort(void *items, long count, size_t size, int (*compare)(const void *, const void *)) {
    for (long i = 1; i < count; i++)
        if (compare((char *)items + (i - 1) * size, (char *)items + i * size) > 0) {
            qsort(items, count, size, compare);
            return;
        }
}

static int *list_once(Analysis *analysis, int front, int unknown, int *end) {
    if (analysis->seen[unknown] != front) {
        analysis->seen[unknown] = front;
        *end++ = unknown;
    }
    return end;
}

static void list_boundary(Analysis *analysis, int number) {
    const Front *fronts = analysis->pattern->tree.fronts, *front = &fronts[number];
    int *boundary = front->unknowns + front->pivots, *end = boundary;
    for (int i = 0; i < front->pivots; i++)
        analysis->seen[front->unknowns[i]] = number;
    for (int child = front->first_child; child >= 0; child = fronts[child].next_sibling)
        for (int i = 0; i < fronts[child].boundary; i++)
            end = list_once(analysis, number, fronts[child].unknowns[fronts[child].pivots + i], end);
    for (long k = analysis->cell_start[number]; k < analysis->cell_start[number + 1]; k++)
        end = list_once(analysis, number, analysis->cells[k].row, end);
    INVARIANT(analysis->context, end == boundary + front->boundary);
    sort(boundary, front->boundary, sizeof(int), compare_ints);
    for (int i = 0; i < front->pivots + front->boundary; i++)
        analysis->place[front->unknowns[i]] = i;
}

/* Writes a front's distinct edges after the kept ones. Until they are kept, `parent` numbers the map. */
static int list_edges(Analysis *analysis, const Front *front) {
    const Front *fronts = analysis->pattern->tree.fronts;
    Edge *edges = analysis->edges + analysis->edge_count;
    int count = 0, distinct = 0;
    for (int number = front->first_child; number >= 0; number = fronts[number].next_sibling) {
        const Front *child = &fronts[number];
        for (int i = 0; i < child->boundary; i++)
            analysis->map[i] = analysis->place[child->unknowns[child->pivots + i]];
        long map =
            table_add(analysis->context, &analysis->maps, analysis->map, child->boundary * sizeof(int));
        edges[count++] = (Edge){child->class, (int)map, 1, analysis->maps.entries.items[map].bytes};
    }
    sort(edges, count, sizeof(Edge), compare_edges);
    for (int i = 0; i < count; i++)
        if (distinct && !compare_edges(&edges[distinct - 1], &edges[i]))
            edges[distinct - 1].copies++;
        else
            edges[distinct++] = edges[i];
    return distinct;
}

static void sign_with(Signature *signature, int a, int b, int c) {
    XXH128_hash_t hash = XXH3_128bits((int[]){a, b, c}, 3 * sizeof(int));
    signature->low += hash.low64;
    signature->high += hash.high64;
}

static void keep_class(Analysis *analysis, const Front *front, Class class) {
    Pattern *pattern = analysis->pattern;
    Triplet *kept = analysis->cells + analysis->kept_cells;
    for (long i = 0; i < class.cell_count; i++) {
        Triplet cell = kept[i] = class.cells[i];
        if (cell.row != cell.column) {
            kept[i] = kept[class.mirrored_count];
            kept[class.mirrored_count++] = cell;
        }
    }
    class.cells = kept;
    analysis->kept_cells += class.cell_count;
    for (int i = 0; i < class.child_count; i++) {
        Edge *edge = &analysis->edges[analysis->edge_count++];
        edge->parent = front->class;
        pattern->classes[edge->child].parent_count++;
    }
    class.panel = pattern->storage;
    pattern->storage += class_size(&class) * class.pivots;
    pattern->classes[pattern->class_count++] = class;
}

static void classify(Analysis *analysis, int number) {
    Pattern *pattern = analysis->pattern;
    Front *front = &pattern->tree.fronts[number];
    list_boundary(analysis, number);
    Triplet *cells = analysis->cells + analysis->cell_start[number];
    Class class = {.pivots = front->pivots,
                   .boundary = front->boundary,
                   .sign = analysis->negative[front->unknowns[0]] ? -1 : 1,
                   .cell_count = analysis->cell_start[number + 1] - analysis->cell_start[number],
                   .cells = cells,
                   .child_count = list_edges(analysis, front),
                   .children = analysis->edges + analysis->edge_count};
    Signature signature = {class.sign, class.pivots, class.boundary, 0, 0};
    for (Triplet *cell = cells; cell < cells + class.cell_count; cell++) {
        *cell = (Triplet){analysis->place[cell->row], analysis->place[cell->column], cell->entry};
        sign_with(&signature, cell->row, cell->column, cell->entry);
    }
    for (const Edge *edge = class.children; edge < class.children + class.child_count; edge++)
        sign_with(&signature, edge->child, edge->parent, -edge->copies);
    front->class = (int)table_add(analysis->context, &analysis->signatures, &signature, sizeof signature);
    if (front->class == pattern->class_count)
        keep_class(analysis, front, class);
    pattern->classes[front->class].member_count++;
}

static void list_members_and_parents(const Analysis *analysis) {
    Pattern *pattern = analysis->pattern;
    const int **members = NEW(analysis->context, const int *, pattern->tree.count);
    Edge *const parents = NEW(analysis->context, Edge, analysis->edge_count), *room = parents;
    for (Class *class = pattern->classes; class < pattern->classes + pattern->class_count; ++class) {
        class->members = members += class->member_count;
        class->parents = room += class->parent_count;
    }
    for (int i = pattern->tree.count - 1; i >= 0; i--)
        *--pattern->classes[pattern->tree.fronts[i].class].members = pattern->tree.fronts[i].unknowns;
    for (long i = analysis->edge_count - 1; i >= 0; i--)
        parents[--pattern->classes[analysis->edges[i].child].parents - parents] = analysis->edges[i];
}

/* Large fronts of about one size take each other's blocks. */
static long block_side(const Class *class) {
    long size = class_size(class), step = 1;
    while (size > 32 * step)
        step *= 2;
    return (size + step - 1) / step * step;
}

/* A block holds an update until the last parent has it, and, going back, a part of the inverse until the
 * first child has it. Outside that span another class may use it. */
static void place_blocks(Context *context, Pattern *pattern) {
    Class *classes = pattern->classes;
    int *vacant = tree_unset(context, 2L * pattern->cost.largest_front + 1);
    int *next_vacant = NEW(context, int, pattern->class_count);
    for (int i = 0; i < pattern->class_count; i++) {
        if (class_keeps_square(&classes[i])) {
            classes[i].block = pattern->blocks;
            pattern->blocks += (long)classes[i].boundary * classes[i].boundary;
        }
        for (const Edge *edge = classes[i].parents; edge < classes[i].parents + classes[i].parent_count;
             edge++) {
            Class *parent = &classes[edge->parent];
            long side = block_side(parent);
            if (parent->children->child != i ||
                (edge > classes[i].parents && edge[-1].parent == edge->parent))
                continue;
            if (vacant[side] >= 0) {
                parent->block = classes[vacant[side]].block;
                vacant[side] = next_vacant[vacant[side]];
            } else {
                parent->block = pattern->blocks;
                pattern->blocks += side * side;
            }
        }
        for (int k = 0; k < classes[i].child_count; k++) {
            int number = classes[i].children[k].child;
            const Class *child = &classes[number];
            bool repeated = k > 0 && classes[i].children[k - 1].child == number;
            if (child->child_count && !repeated && child->parents[child->parent_count - 1].parent == i) {
                next_vacant[number] = vacant[block_side(child)];
                vacant[block_side(child)] = number;
            }
        }
    }
    context_release(context, next_vacant);
}

static double front_flops(double pivots, double boundary) {
    return pivots * (pivots * pivots / 2 + 1.5 * boundary * (pivots + boundary));
}

static void measure(Context *context, Pattern *pattern) {
    PatternCost *cost = &pattern->cost;
    cost->fronts = pattern->tree.count;
    cost->distinct_fronts = pattern->class_count;
    for (const Class *class = pattern->classes; class < pattern->classes + pattern->class_count; ++class) {
        double p = class->pivots, b = class->boundary, cells = (double)class->cell_count;
        pattern->front_flops += front_flops(p, b) + b * b * class->parent_count + 2 * cells;
        pattern->side_flops += class->member_count * (2 * p * (p + 2 * b) + cells);
        cost->bytes += sizeof(Class) + cells * sizeof(Triplet) + class->member_count * (p + b) * sizeof(int);
        pattern->most_pivots = MAX(pattern->most_pivots, class->pivots);
    }
    cost->flops = 2 * pattern->front_flops + pattern->side_flops;
    double largest = cost->largest_front;
    cost->bytes += sizeof(double) * ((double)(pattern->storage + 2 * pattern->blocks) + largest * largest);

    long *path = NEW(context, long, pattern->tree.count);
    for (int i = pattern->tree.count - 1; i >= 0; i--) {
        const Front *front = &pattern->tree.fronts[i];
        path[i] = front->pivots + (front->parent < 0 ? 0 : path[front->parent]);
        pattern->longest_path = MAX(pattern->longest_path, path[i]);
    }
    context_release(context, path);
}

/* Only a front with a long path below it is worth its place. */
static void place_landmarks(Context *context, Pattern *pattern) {
    const Front *fronts = pattern->tree.fronts;
    int count = pattern->tree.count, tallest = 0;
    int *height = NEW(context, int, count), *distance = NEW(context, int, count);
    for (int i = 0; i < count; i++) {
        tallest = MAX(tallest, height[i]);
        if (fronts[i].parent >= 0)
            height[fronts[i].parent] = MAX(height[fronts[i].parent], height[i] + 1);
    }
    if (tallest >= 4 * LANDMARK_SPACING) {
        pattern->landmark = tree_unset(context, count);
        pattern->landmark_start = NEW(context, long, count);
    }
    for (int i = count - 1; i >= 0 && pattern->landmark; i--) {
        if (fronts[i].parent < 0)
            continue;
        distance[i] = distance[fronts[i].parent] + 1;
        pattern->landmark[i] = pattern->landmark[fronts[i].parent];
        if (MIN(distance[i], height[i]) >= LANDMARK_SPACING && fronts[i].boundary <= LANDMARK_BOUNDARY) {
            distance[i] = 0;
            pattern->landmark[i] = i;
            pattern->landmark_start[i] = pattern->landmark_cells;
            pattern->landmark_cells += (long)fronts[i].boundary * fronts[i].boundary;
        }
    }
    context_release(context, height);
    context_release(context, distance);
}

static void find_classes(Context *context, Pattern *pattern, const bool *negative, long count,
                         const Triplet *triplets) {
    Analysis analysis = {.context = context,
                         .pattern = pattern,
                         .negative = negative,
                         .edges = NEW(context, Edge, pattern->tree.count),
                         .seen = tree_unset(context, pattern->unknowns),
                         .place = NEW(context, int, pattern->unknowns),
                         .map = NEW(context, int, pattern->cost.largest_front)};
    pattern->classes = NEW(context, Class, pattern->tree.count);
    group_cells(&analysis, count, triplets);
    for (int i = 0; i < pattern->tree.count; i++) {
        context_poll(context);
        classify(&analysis, i);
    }
    list_members_and_parents(&analysis);
    table_release(context, &analysis.signatures);
    context_release(context, analysis.cell_start);
    context_release(context, analysis.seen);
    context_release(context, analysis.place);
}

/* The matrix, with its unknowns numbered in an order of elimination. */
typedef struct {
    int unknowns, entries;
    const bool *negative;
    long count;
    const Triplet *triplets;
    Tree tree;
    double filled, flops; /* the factor's cells, and the work if no two fronts are equal */
} Ordered;

static void grow_tree(Context *context, Ordered *matrix) {
    Tree tree = tree_build(context, matrix->unknowns, matrix->negative, matrix->count, matrix->triplets);
    matrix->tree = tree;
    matrix->filled = matrix->flops = 0;
    for (const Front *front = tree.fronts; front < tree.fronts + tree.count; front++) {
        double p = front->pivots, b = front->boundary;
        matrix->filled += p * ((p + 1) / 2 + b);
        matrix->flops += front_flops(p, b) + b * b;
    }
}

static Pattern *analyse(Context *context, const Ordered *matrix) {
    Pattern *pattern = NEW(context, Pattern, 1);
    *pattern = (Pattern){matrix->unknowns, matrix->entries, matrix->tree, .storage = 1};
    list_pivots(context, pattern);
    find_classes(context, pattern, matrix->negative, matrix->count, matrix->triplets);
    place_blocks(context, pattern);
    place_landmarks(context, pattern);
    measure(context, pattern);
    int *identity = NEW(context, int, pattern->cost.largest_front);
    for (int i = 0; i < pattern->cost.largest_front; i++)
        identity[i] = i;
    pattern->identity = identity;
    return pattern;
}

static void release_tree(Context *context, Tree tree) {
    context_release(context, tree.fronts);
    context_release(context, tree.owner);
}

static void release_pattern(Context *context, Pattern *pattern) {
    context_release(context, (void *)pattern->classes->cells);
    context_release(context, pattern->classes);
    context_release(context, pattern->place);
    context_release(context, pattern->tree.fronts->unknowns);
    release_tree(context, pattern->tree);
}

/* From steps of the elimination back to the caller's unknowns. */
static void renumber(Pattern *pattern, const int *order) {
    for (int number = 0; number < pattern->tree.count; number++) {
        Front *front = &pattern->tree.fronts[number];
        for (int i = 0; i < front->pivots + front->boundary; i++)
            front->unknowns[i] = order[front->unknowns[i]];
        for (int i = 0; i < front->pivots; i++) {
            pattern->tree.owner[front->unknowns[i]] = number;
            pattern->place[front->unknowns[i]] = i;
        }
    }
}

/* In a fill-reducing order; or NULL if that would save little. */
static Pattern *analyse_reordered(Context *context, const Ordered *given) {
    if (given->flops < FEW_FLOPS || given->filled < LITTLE_FILL * (double)given->count)
        return NULL;
    int *order = ordering_find(context, given->unknowns, given->negative, given->count, given->triplets);
    if (!order)
        return NULL;
    int *step = NEW(context, int, given->unknowns);
    for (int i = 0; i < given->unknowns; i++)
        step[order[i]] = i;
    Triplet *triplets = COPY(context, Triplet, given->triplets, given->count);
    for (Triplet *t = triplets; t < triplets + given->count; t++)
        *t = (Triplet){step[t->row], step[t->column], t->entry};
    Ordered matrix = *given;
    matrix.triplets = triplets;
    grow_tree(context, &matrix);
    Pattern *pattern = matrix.flops < WORTHWHILE * given->flops ? analyse(context, &matrix) : NULL;
    if (pattern)
        renumber(pattern, order);
    else
        release_tree(context, matrix.tree);
    context_release(context, order);
    context_release(context, step);
    context_release(context, triplets);
    return pattern;
}

Pattern *pattern_analyse(Context *context, int unknowns, const bool *negative, int entries, long count,
                         const Triplet *triplets) {
    for (const Triplet *t = triplets; t < triplets + count; t++)
        INVARIANT(context, MIN(t->row, t->column) >= 0 && MAX(t->row, t->column) < unknowns &&
                               t->entry >= 0 && t->entry < entries);
    Ordered given = {unknowns, entries, negative, count, .triplets = triplets};
    grow_tree(context, &given);
    /* Equal fronts may make the given order cheap already. If it fills much, even listing them is dear. */
    Pattern *own = given.filled < MUCH_FILL * (double)count ? analyse(context, &given) : NULL;
    if (own && own->front_flops < own->side_flops)
        return own;
    Pattern *other = analyse_reordered(context, &given);
    double one_solve = 4 * given.filled; /* which equal fronts do not share */
    if (!own && other && other->cost.flops < one_solve) {
        release_tree(context, given.tree);
        return other;
    }
    own = own ? own : analyse(context, &given);
    if (!other)
        return own;
    bool better = other->cost.flops < WORTHWHILE * own->cost.flops;
    release_pattern(context, better ? own : other);
    return better ? other : own;
}

PatternCost pattern_cost(const Pattern *pattern) { return pattern->cost; }

#include "runtime/linalg/tree.h"

#include <string.h>

/* For each unknown, its neighbours on one side of the diagonal. */
typedef struct {
    long *start;
    int *items;
} Neighbours;

int *tree_unset(Context *context, long count) {
    return memset(NEW(context, int, count + 1), -1, count * sizeof(int));
}

static Neighbours list_neighbours(Context *context, int unknowns, long count, const Triplet *triplets,
                                  bool later) {
    Neighbours lists = {NEW(context, long, unknowns + 2L), NEW(context, int, count)};
    for (const Triplet *t = triplets; t < triplets + count; t++)
        if (t->row != t->column)
            lists.start[((t->row < t->column) == later ? t->row : t->column) + 2L]++;
    for (long i = 0; i < unknowns; i++)
        lists.start[i + 2] += lists.start[i + 1];
    for (const Triplet *t = triplets; t < triplets + count; t++)
        if (t->row != t->column) {
            bool by_row = (t->row < t->column) == later;
            lists.items[lists.start[(by_row ? t->row : t->column) + 1]++] = by_row ? t->column : t->row;
        }
    return lists;
}

static void release_neighbours(Context *context, Neighbours lists) {
    context_release(context, lists.start);
    context_release(context, lists.items);
}

/* Liu's algorithm: an unknown adopts the present root above each earlier neighbour. */
static int *find_parents(Context *context, int unknowns, Neighbours earlier) {
    int *parent = tree_unset(context, unknowns), *shortcut = tree_unset(context, unknowns);
    for (int i = 0; i < unknowns; i++)
        for (long k = earlier.start[i]; k < earlier.start[i + 1]; k++)
            for (int node = earlier.items[k], above; node >= 0 && node != i; node = above) {
                above = shortcut[node];
                shortcut[node] = i;
                if (above < 0)
                    parent[node] = i;
            }
    context_release(context, shortcut);
    return parent;
}

/* Fills `order` with a postorder, in which node i's subtree starts at begin[i]. Parents come after their
 * children already, so subtree sizes give every place without a search. */
static void find_postorder(Context *context, int count, const int *parent, int *order, int *begin) {
    int *size = NEW(context, int, count), *end = NEW(context, int, count), roots_end = count;
    for (int i = 0; i < count; i++) {
        size[i]++;
        if (parent[i] >= 0)
            size[parent[i]] += size[i];
    }
    for (int i = count - 1; i >= 0; i--) {
        int *room = parent[i] >= 0 ? &end[parent[i]] : &roots_end;
        end[i] = *room - 1;
        order[end[i]] = i;
        begin[i] = *room -= size[i];
    }
    context_release(context, size);
    context_release(context, end);
}

static int find_root(int *link, int node) {
    while (link[node] >= 0) {
        if (link[link[node]] >= 0)
            link[node] = link[link[node]];
        node = link[node];
    }
    return node;
}

/* The cells below the diagonal in each column of the factor (Gilbert, Ng and Peyton). Row i fills the
 * paths from its earlier neighbours up to i. Mark +1 where a path starts, and -1 where it meets the one
 * before and at i; a column's count is the sum over its subtree. */
static int *count_below(Context *context, int unknowns, const int *parent, const int *order, const int *begin,
                        Neighbours later) {
    int *below = NEW(context, int, unknowns);
    int *link = tree_unset(context, unknowns), *latest = tree_unset(context, unknowns);
    for (int place = 0; place < unknowns; place++) {
        int column = order[place];
        for (long k = later.start[column]; k < later.start[column + 1]; k++) {
            int row = later.items[k], before = latest[row];
            latest[row] = place;
            if (before < begin[column]) {
                below[column]++;
                below[before < 0 ? row : find_root(link, order[before])]--;
            }
        }
        link[column] = parent[column];
    }
    for (int i = 0; i < unknowns; i++)
        if (parent[i] >= 0)
            below[parent[i]] += below[i];
    context_release(context, link);
    context_release(context, latest);
    return below;
}

/* A front's time in flops: its arithmetic, passing its update on, and a fixed price. */
static double front_price(double pivots, double boundary) {
    return pivots * (pivots * pivots / 3 + boundary * (pivots + boundary)) + 4 * boundary * boundary + 24;
}

/* Unknown i is the last of pivots[i] that are eliminated together, or has joined its parent if that is 0. */
static void join_if_cheaper(int *pivots, const int *below, int child, int parent) {
    double apart = front_price(pivots[child], below[child]) + front_price(pivots[parent], below[parent]);
    if (front_price(pivots[child] + pivots[parent], below[parent]) <= apart) {
        pivots[parent] += pivots[child];
        pivots[child] = 0;
    }
}

/* Only the child with the widest boundary may join: its siblings may be copies of one another, which cost
 * nothing so long as they stay apart. */
static int *amalgamate(Context *context, int unknowns, const int *parent, const int *below,
                       const bool *negative) {
    int *pivots = NEW(context, int, unknowns), *widest = tree_unset(context, unknowns);
    for (int i = 0; i < unknowns; i++) {
        pivots[i] = 1;
        if (widest[i] >= 0)
            join_if_cheaper(pivots, below, widest[i], i);
        int above = parent[i];
        if (above >= 0 && negative[above] == negative[i] &&
            (widest[above] < 0 || below[i] >= below[widest[above]]))
            widest[above] = i;
    }
    context_release(context, widest);
    return pivots;
}

static Tree number_fronts(Context *context, int unknowns, const int *parent, const int *order,
                          const int *pivots, const int *below) {
    Tree tree = {.owner = NEW(context, int, unknowns)};
    for (int place = 0; place < unknowns; place++)
        if (pivots[order[place]])
            tree.owner[order[place]] = tree.count++;
    tree.fronts = NEW(context, Front, tree.count);
    for (int i = unknowns - 1; i >= 0; i--) {
        int above = parent[i] < 0 ? -1 : tree.owner[parent[i]];
        if (!pivots[i]) {
            tree.owner[i] = above;
            continue;
        }
        Front *front = &tree.fronts[tree.owner[i]];
        *front = (Front){pivots[i], below[i], above, .first_child = -1, .next_sibling = -1};
        if (above >= 0) {
            front->next_sibling = tree.fronts[above].first_child;
            tree.fronts[above].first_child = tree.owner[i];
        }
    }
    return tree;
}

Tree tree_build(Context *context, int unknowns, const bool *negative, long count, const Triplet *triplets) {
    Neighbours earlier = list_neighbours(context, unknowns, count, triplets, false);
    int *parent = find_parents(context, unknowns, earlier);
    release_neighbours(context, earlier);

    int *order = NEW(context, int, unknowns), *begin = NEW(context, int, unknowns);
    find_postorder(context, unknowns, parent, order, begin);
    Neighbours later = list_neighbours(context, unknowns, count, triplets, true);
    int *below = count_below(context, unknowns, parent, order, begin, later);
    release_neighbours(context, later);

    int *pivots = amalgamate(context, unknowns, parent, below, negative);
    Tree tree = number_fronts(context, unknowns, parent, order, pivots, below);
    int *spent[] = {parent, order, begin, below, pivots};
    for (int i = 0; i < COUNT_OF(spent); i++)
        context_release(context, spent[i]);
    return tree;
}

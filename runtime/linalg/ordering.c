#include "runtime/linalg/ordering.h"

#include <limits.h>
#include <suitesparse/camd.h>

int *ordering_find(Context *context, int unknowns, const bool *negative, long count,
                   const Triplet *triplets) {
    if (count > INT_MAX)
        return NULL;
    int *start = NEW(context, int, unknowns + 2L), *rows = NEW(context, int, count);
    for (const Triplet *t = triplets; t < triplets + count; t++)
        start[t->column + 2L]++;
    for (long i = 0; i < unknowns; i++)
        start[i + 2] += start[i + 1];
    for (const Triplet *t = triplets; t < triplets + count; t++)
        rows[start[t->column + 1]++] = t->row;
    int *run = NEW(context, int, unknowns), *order = NEW(context, int, unknowns);
    for (int i = 1; i < unknowns; i++)
        run[i] = run[i - 1] + (negative[i] != negative[i - 1]);

    bool found = camd_order(unknowns, start, rows, order, NULL, NULL, run) >= CAMD_OK;
    for (int i = 0; found && i < unknowns; i++)
        INVARIANT(context, run[order[i]] == run[i]);
    int *spent[] = {start, rows, run, found ? NULL : order};
    for (int i = 0; i < COUNT_OF(spent); i++)
        context_release(context, spent[i]);
    return found ? order : NULL;
}

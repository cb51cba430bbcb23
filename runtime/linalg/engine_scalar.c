/* The engine for one system at a time, which hands large fronts to OpenBLAS. */
#include "runtime/linalg/large.h"

#include <math.h>

typedef double Element;
typedef unsigned long long ElementBits;
#define ENGINE scalar_engine
#define TARGET
#define WITH_LARGE_FRONTS 1
#define UNROLLED_PIVOTS 4
#define MOST_PIVOTS SMALL_PIVOTS

static inline void take_root(Element *x) { *x = sqrt(*x); }
static inline void take_log(Element *x) { *x = log(*x); }

#include "runtime/linalg/engine_template.h"

void scalar_forward(const Class *class, const double *factor, Columns columns, double *scratch) {
    sweep(class, factor, columns, true, scratch);
}

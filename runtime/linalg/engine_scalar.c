/* The engine for one system at a time, which hands large fronts to OpenBLAS. */
#include "runtime/linalg/large.h"

typedef double Element;
typedef unsigned long long ElementBits;
#define ENGINE scalar_engine
#define TARGET
#define UNROLLED_PIVOTS 5
#define element_root sqrt
#define element_log log

#include "runtime/linalg/engine_template.h"

void scalar_forward(const Class *class, const double *factor, Columns columns, double *scratch) {
    sweep(class, factor, columns, true, scratch);
}

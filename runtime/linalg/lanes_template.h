/* An engine of lanes that takes roots and logarithms one lane at a time. */
#include "runtime/linalg/lanes.h"

#include <math.h>

typedef Lanes Element;
typedef LaneBits ElementBits;
#define WITH_LARGE_FRONTS 0
#define MOST_PIVOTS LANE_PIVOTS

static inline void take_root(Element *x) {
    for (int i = 0; i < ENGINE_LANES; i++)
        (*x)[i] = sqrt((*x)[i]);
}

static inline void take_log(Element *x) {
    for (int i = 0; i < ENGINE_LANES; i++)
        (*x)[i] = log((*x)[i]);
}

#include "runtime/linalg/engine_template.h"

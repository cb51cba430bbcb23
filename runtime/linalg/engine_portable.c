/* The engine of two lanes, for any processor. */
#include "runtime/linalg/lanes.h"

#include <math.h>

typedef LANES_OF(double, 2) Element;
typedef LANES_OF(unsigned long long, 2) ElementBits;
#define ENGINE portable_engine
#define TARGET
#define UNROLLED_PIVOTS 0

static inline Element element_root(Element x) { return (Element){sqrt(x[0]), sqrt(x[1])}; }
static inline Element element_log(Element x) { return (Element){log(x[0]), log(x[1])}; }

#include "runtime/linalg/engine_template.h"

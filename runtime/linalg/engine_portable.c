/* The engine of lanes for any processor. */
#define ENGINE portable_engine
#define TARGET
#define UNROLLED_PIVOTS 0

#include "runtime/linalg/lanes_template.h"

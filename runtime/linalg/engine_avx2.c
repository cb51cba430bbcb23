/* The engine of lanes for processors with AVX2 and FMA. */
#include "runtime/linalg/lanes.h"

#ifdef __x86_64__
#define ENGINE avx2_engine
#define TARGET __attribute__((target("avx2,fma")))
#define UNROLLED_PIVOTS 0

#include "runtime/linalg/lanes_template.h"
#endif

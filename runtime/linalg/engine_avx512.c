/* The engine of lanes for processors with AVX-512, where a row of a small front fits in registers. */
#include "runtime/linalg/lanes.h"

#ifdef __x86_64__
#include <immintrin.h>

typedef Lanes Element;
typedef LaneBits ElementBits;
#define ENGINE avx512_engine
#define TARGET __attribute__((target("avx512f")))
#define WITH_LARGE_FRONTS 0
#define UNROLLED_PIVOTS 12
#define MOST_PIVOTS LANE_PIVOTS

/* sleef.h declares this only when the whole file is compiled for AVX-512. */
TARGET __m512d Sleef_logd8_u10avx512f(__m512d x);

TARGET static inline void take_root(Element *x) { *x = _mm512_sqrt_pd(*x); }
TARGET static inline void take_log(Element *x) { *x = Sleef_logd8_u10avx512f(*x); }

#include "runtime/linalg/engine_template.h"
#endif

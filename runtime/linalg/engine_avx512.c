/* The engine of eight lanes, for processors with AVX-512. */
#include "runtime/linalg/lanes.h"

#ifdef __x86_64__
#include <immintrin.h>

typedef LANES_OF(double, 8) Element;
typedef LANES_OF(unsigned long long, 8) ElementBits;
#define ENGINE avx512_engine
#define TARGET __attribute__((target("avx512f")))
#define UNROLLED_PIVOTS 12
#define element_root _mm512_sqrt_pd
#define element_log Sleef_logd8_u10avx512f

/* sleef.h declares this only when the whole file is compiled for the instruction set. */
TARGET __m512d element_log(__m512d x);

#include "runtime/linalg/engine_template.h"
#endif

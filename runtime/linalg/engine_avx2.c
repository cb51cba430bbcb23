/* The engine of four lanes, for processors with AVX2 and FMA. */
#include "runtime/linalg/lanes.h"

#ifdef __x86_64__
#include <immintrin.h>

typedef LANES_OF(double, 4) Element;
typedef LANES_OF(unsigned long long, 4) ElementBits;
#define ENGINE avx2_engine
#define TARGET __attribute__((target("avx2,fma")))
#define UNROLLED_PIVOTS 12
#define element_root _mm256_sqrt_pd
#define element_log Sleef_logd4_u10avx2

/* sleef.h declares this only when the whole file is compiled for the instruction set. */
TARGET __m256d element_log(__m256d x);

#include "runtime/linalg/engine_template.h"
#endif

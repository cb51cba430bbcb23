/* The distance kernels for processors with AVX-512. */
#include "runtime/cluster/distance.h"

#ifdef __x86_64__
#include <immintrin.h>

#define WIDTH 16
#define KERNELS avx512_distances
#define TARGET __attribute__((target("avx512f,avx512dq")))
#define ZIP_LOW 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23
#define ZIP_HIGH 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31
#define floats_min _mm512_min_ps
#define floats_max _mm512_max_ps
#define floats_gather(table, at) _mm512_i32gather_ps((__m512i)(at), table, 4)
#define floats_above(a, b) _mm512_cmp_ps_mask(a, b, _CMP_GT_OQ)
#define floats_root _mm512_sqrt_ps
#define floats_fma _mm512_fmadd_ps

#include "runtime/cluster/distance_template.h"
#endif

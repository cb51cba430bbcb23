/* The distance kernels for processors with AVX2 and FMA. */
#include "runtime/cluster/distance.h"

#ifdef __x86_64__
#include <immintrin.h>

#define WIDTH 8
#define KERNELS avx2_distances
#define TARGET __attribute__((target("avx2,fma")))
#define ZIP_LOW 0, 8, 1, 9, 2, 10, 3, 11
#define ZIP_HIGH 4, 12, 5, 13, 6, 14, 7, 15
#define floats_min _mm256_min_ps
#define floats_max _mm256_max_ps
#define floats_gather(table, at) _mm256_i32gather_ps(table, (__m256i)(at), 4)
#define floats_above(a, b) _mm256_movemask_ps(_mm256_cmp_ps(a, b, _CMP_GT_OQ))
#define floats_root _mm256_sqrt_ps
#define floats_fma _mm256_fmadd_ps

#include "runtime/cluster/distance_template.h"
#endif

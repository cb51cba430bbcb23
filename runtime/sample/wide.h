#ifndef TACIT_SAMPLE_WIDE_H
#define TACIT_SAMPLE_WIDE_H

/* Marks a function whose loops should use the widest vectors that the processor has. */
#ifdef __x86_64__
#define WIDE __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define WIDE
#endif

#endif

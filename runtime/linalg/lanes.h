/* The engines whose element is one vector register of doubles, one for each instruction set. */
#ifndef TACIT_LINALG_LANES_H
#define TACIT_LINALG_LANES_H

#include "runtime/linalg/engine.h"

/* Past these sizes, OpenBLAS on one system at a time is quicker. */
enum { LANE_PIVOTS = 48, LANE_FRONT = 96 };

#define LANES_OF(type, count) type __attribute__((vector_size((count) * 8), aligned(8)))

extern const Engine portable_engine, avx2_engine, avx512_engine;

#endif

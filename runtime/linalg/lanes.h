/* The engines whose element is ENGINE_LANES doubles, one for each instruction set. */
#ifndef TACIT_LINALG_LANES_H
#define TACIT_LINALG_LANES_H

#include "runtime/linalg/engine.h"

/* Past these sizes, OpenBLAS on one system at a time is quicker. */
enum { LANE_PIVOTS = 48, LANE_FRONT = 96 };

typedef double Lanes __attribute__((vector_size(ENGINE_LANES * sizeof(double)), aligned(8), may_alias));
typedef unsigned long long LaneBits __attribute__((vector_size(sizeof(Lanes))));

extern const Engine portable_engine, avx2_engine, avx512_engine;

#endif

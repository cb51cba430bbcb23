/* What `select` compares: each model at each point of the grid that `--over` spans. */
#ifndef TACIT_API_CANDIDATES_H
#define TACIT_API_CANDIDATES_H

#include "compiler/api/options.h"

#include <stdint.h>

typedef struct {
    const char *model;
    Strings over;        /* NAME=VALUE for each axis of the grid */
    const char *name;    /* what tells it from the others */
    bool may_name_files; /* some value is neither a number nor a list */
} Candidate;

typedef LIST(Candidate) Candidates;

/* Model by model, with the last axis of the grid fastest. */
Candidates candidates_list(Context *context, const char *const *models, int count, Strings over);

/* Equal for graphs whose scores can be compared. */
typedef struct {
    uint64_t cells;  /* they observe the same numbers, in whatever order, and hold out as many */
    uint64_t masses; /* and the same of those have a probability, and not a density */
} Signature;

/* Fails if the graph's score cannot be ranked at all. */
Signature candidate_signature(const Model *model);

#endif

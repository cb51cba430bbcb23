/* A job's options, which come from its caller and, failing that, from the model's `option` statements. */
#ifndef TACIT_API_OPTIONS_H
#define TACIT_API_OPTIONS_H

#include "compiler/check/check.h"
#include "runtime/fit/control.h"

typedef LIST(const char *) Strings;

enum { MOST_NEGATIVES = 65536 };

typedef struct {
    Strings data, test, set, init, take, holdout, over;
    const char *output, *along, *by, *emit, *lags, *times, *clock, *trials, *infer;
    long seed, threads, restarts, steps, folds, draws; /* 0 where not given */
    long negatives, ramp, batch, window;
    double bin, time, rate;
    bool json, force, derivative, posterior;
    bool check, standalone;
    /* Of a figure. */
    const char *kind, *x, *y, *colour, *panels, *title, *xlabel, *ylabel, *size;
    Strings with, beside;
    long columns, components;
    bool mean;
    unsigned long long given; /* a bit for each option that the caller set */
} Options;

/* Fails with STATUS_USAGE if there is no such option, or the value does not suit it. */
void options_set(Context *context, Options *options, const char *name, const char *value);
/* Applies a model's `option` statements, where the caller has not set the same option. */
void options_adopt(Context *context, Options *options, const Declarations *declarations);
/* Fails with STATUS_USAGE if `infer` names no choice. */
Infer options_infer(Context *context, const Options *options);
/* Splits NAME=VALUE. */
Setting options_split(Context *context, const char *flag, const char *text);
/* Whether all of `text` is one finite number. */
bool options_number(const char *text, double *number);

#endif

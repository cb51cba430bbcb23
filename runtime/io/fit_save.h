/* Writes a fit's directory: under a temporary name, which becomes the real one only when it is whole. */
#ifndef TACIT_IO_FIT_SAVE_H
#define TACIT_IO_FIT_SAVE_H

#include "runtime/io/fit_record.h"

typedef struct {
    const char *path;
    bool replace; /* a fit that is there already; nothing else is ever replaced */
} FitTarget;

typedef struct {
    const char *name;
    Array array;
} NamedArray;

typedef LIST(NamedArray) NamedArrays;

typedef struct {
    const FitRecord *record;
    const History *history;
    const Dataset *dataset; /* for its labels */
    bool with_data;
    NamedArrays starts;
    const Source *const *sources; /* the model, then its imports */
    const char *const *imports;   /* their paths, relative to the model */
    long import_count;
} FitContents;

/* Fails with STATUS_USAGE unless a fit could be saved there now. The result has an absolute path. */
FitTarget fit_target(Context *context, const char *path, bool replace);
/* Whether saving would replace this directory. */
bool fit_target_is(Context *context, FitTarget target, const char *directory);
/* Fails unless an import at this relative path can be copied into a fit's directory. */
void fit_require_storable(Context *context, const char *import);
void fit_save(Context *context, FitTarget target, const FitContents *contents);

#endif

/* From a model's text to its factor graph, in two steps with the binding of data between them.
 * Each step reports every error that it can find, and then abandons with STATUS_INPUT. */
#ifndef TACIT_CHECK_CHECK_H
#define TACIT_CHECK_CHECK_H

#include "compiler/check/model.h"

/* NAME=VALUE, from `--set` or an `option` statement. */
typedef struct {
    const char *name, *value;
} Setting;

/* What becomes of a term that needs an observed value which new data left out. */
typedef enum {
    PURPOSE_FIT,      /* it is an error */
    PURPOSE_PREDICT,  /* it is left out */
    PURPOSE_FORECAST, /* it reads a Forecast, whose cells the caller draws */
} Purpose;

typedef struct {
    Dataset dataset;              /* declared, for the caller to bind */
    LIST(const Source *) sources; /* the model, then the files that it imports; no library modules */
    LIST(const char *) imports;   /* for each of those after the first, its path relative to the model */
    LIST(Setting) options;
    LIST(Setting) held;  /* the settings that name a `param`, for the caller to apply */
    struct Units *units; /* the parsed files */
    bool simulating; /* set by the caller: an observed variable is missing throughout, and is to be drawn */
    Purpose purpose; /* set by the caller */
} Declarations;

/* Reads and parses the model and its imports, and works out dimensions, constants and data declarations.
 * A setting that names no `dim`, `const` or `param` is a STATUS_USAGE failure. */
Declarations *check_declare(Context *context, const char *path, int count, const Setting *settings);

/* Expands the model over the dataset as it stands now, into a new graph; it may be called again after the
 * dataset changes. With unbound data it checks all that does not need them, and the model cannot be planned.
 */
Model *check_elaborate(Context *context, Declarations *declarations);

#endif

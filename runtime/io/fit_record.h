/* A fit as it is saved: fit.json, the labels and the values. docs/command-line.md gives the format.
 *
 * Every later release opens format 1, so fields may be added but never removed or given a new meaning. */
#ifndef TACIT_IO_FIT_RECORD_H
#define TACIT_IO_FIT_RECORD_H

#include "runtime/io/fit_json.h"
#include "runtime/io/result.h"

enum { FIT_FORMAT = 1 };

#define FIT_INFO "fit.json"
#define FIT_LABELS "labels.json"
#define FIT_VALUES "values.npz"
#define FIT_TRACE "trace.csv"
#define FIT_MODEL "model.tacit"
#define FIT_STARTS "starts.npz"
#define FIT_DATA "data.npz"

typedef struct {
    json_t *info;       /* fit.json */
    LIST(Value) values; /* all finite; the last is the objective of each problem */
    int directory;      /* of a record that was loaded, held open */
} FitRecord;

/* "param", "latent", "output", "prediction" and "state". */
extern const char *const value_kind_names[VALUE_STATE + 1];

const char *objective_kind_name(ObjectiveKind kind);

/* Data, as a value of the kind VALUE_STATE. */
Value value_of_data(const DataVariable *variable);

/* Fails with STATUS_NUMERICAL unless every number of the result is finite. */
void result_require_finite(Context *context, const Result *result);

FitRecord *fit_record_create(Context *context, const char *command);
/* Adds the sizes of the dataset's dimensions, and a result over them. */
void fit_record_add_result(Context *context, FitRecord *record, const Dataset *dataset, const Result *result);
/* Sets the member "dims" to the size of each dimension that has a name and a size. */
void fit_record_set_sizes(Context *context, json_t *object, const Dataset *dataset);
/* Notes the positions that are wholly held out. */
void fit_record_set_unseen(Context *context, FitRecord *record, const Dataset *dataset);
/* The value, but a discrete unknown is NaN at those positions, which are members of no cluster. */
Value fit_record_members(Context *context, const FitRecord *record, const Value *value);
/* The value of that name, or NULL. */
const Value *fit_record_find(const FitRecord *record, const char *name);

/* Reads a directory, and checks that its parts agree. Without `with_values`, only fit.json is read. */
FitRecord *fit_record_load(Context *context, const char *directory, bool with_values);
/* Fails if another run has replaced the fit since it was loaded, as what was read may then be of both. */
void fit_record_require_same(Context *context, const FitRecord *record, const char *directory);

#endif

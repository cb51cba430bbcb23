/* Binds data files to what a model declares.
 *
 * Every function here reports what is wrong and leaves by `context_abandon`: with STATUS_USAGE for a
 * malformed argument or flag, and STATUS_INPUT for a fault in the data. Bound values may share memory with
 * the files that were read, and with other datasets bound to them, so nobody writes to them. */
#ifndef TACIT_IO_BIND_H
#define TACIT_IO_BIND_H

#include "runtime/io/dataset.h"

/* The files that have been read. Each is read once, however many arguments and models name it. Other
 * contexts may bind to them, one at a time; warnings about a file go to the context that created this. */
typedef struct DataFiles DataFiles;

typedef struct {
    const char *path;
    const char *sha256; /* in hexadecimal */
} FileDigest;

DataFiles *data_files_create(Context *context);
/* Every file read so far. Large files are hashed in the background, so ask as late as possible. */
FileDigest *data_files_digests(Context *context, DataFiles *files, long *count);

typedef struct {
    DataFiles *files;
    const char *const *arguments; /* FILE, NAME=FILE or NAME=FILE:KEY[slices].T */
    long argument_count;
    const char *const *takes; /* DIM=A:B or DIM=label,label */
    long take_count;
    const char *const *holdouts; /* the same forms, counted after the takes */
    long holdout_count;
    double bin; /* the width of the bins that spikes are counted in; or 0 */
} DataRequest;

/* Fills in every variable, and the size and labels of the dimensions that they lie over or take values in.
 * A variable that the request does not supply is an error. */
void dataset_bind(Context *context, Dataset *dataset, const DataRequest *request);

/* The same, but an observed variable that the request does not supply is missing throughout. Returns whether
 * there is one. */
bool dataset_bind_covariates(Context *context, Dataset *dataset, const DataRequest *request);

/* The numbers that `FILE` or `FILE:KEY[slices]` names, for a variable that is not in the dataset but whose
 * dimensions are bound. They are matched by label where both have labels. */
Array data_read_array(Context *context, DataFiles *files, const Dataset *dataset, DataVariable *variable,
                      const char *source);

/* The dimension of that name, or NULL. */
Dim *dataset_find_dim(const Dataset *dataset, const char *name);
bool dataset_lies_over(const DataVariable *variable, const Dim *dim);
/* Whether some variable takes its values in the dimension. */
bool dataset_has_factor(const Dataset *dataset, const Dim *dim);

/* The variables, labels and masks as one .npz file, which the caller finishes. */
struct NpzWriter *dataset_archive(Context *context, const Dataset *dataset, const char *path);
/* Binds a dataset, freshly declared by the same model, exactly as it was saved. */
void dataset_load(Context *context, Dataset *dataset, const char *path);

/* What new data did to the dimension of a factor. */
typedef struct {
    const Dim *dim;
    long reused, added; /* distinct labels in the new data that the fit had seen, and had not */
} LabelUse;

typedef struct {
    long fitted, added; /* positions along the dimension */
    LIST(LabelUse) labels;
} Extension;

/* Appends new data to a bound dataset along one dimension, whose mask then marks the new positions and is
 * the only mask. What the fit held out stays missing. Variables over other
 * dimensions keep their values. An observed variable that the new data leave out is missing at the new
 * positions. A factor's unseen labels are appended to its dimension. */
Extension dataset_extend(Context *context, Dataset *dataset, Dim *along, const DataRequest *request);

#endif

/* An open data file of any format: a table, or named arrays that are read when first needed.
 *
 * A new format is one function that fills in a DataFile, and one row of the table in file.c. */
#ifndef TACIT_IO_FILE_H
#define TACIT_IO_FILE_H

#include "runtime/io/bind.h"
#include "runtime/io/view.h"

typedef struct DataFile {
    Context *context;
    const char *path;
    int descriptor;
    long bytes;
    /* The format fills in the rest. */
    LIST(const char *) names; /* of the arrays, or of a table's columns if it has a header */
    const Store *table;       /* or NULL */
    const Store *(*load)(struct DataFile *file, long index);
    void *state;
    const Store **loaded;
} DataFile;

void csv_open(DataFile *file);
void npy_open(DataFile *file);
void npz_open_archive(DataFile *file);

/* Opens a file with no reader yet. */
DataFile *data_file_create(Context *context, const char *path);
/* Reads exactly that many bytes, or fails. */
void data_file_read(const DataFile *file, long offset, void *into, long bytes);
DataFile *data_files_open(Context *context, DataFiles *files, const char *path);

/* The array or column of that name, in any letter case if none has it exactly; or -1. Two is a failure. */
long data_file_find(Context *context, const DataFile *file, const char *name);
/* An array, or a column as a table of one column. */
View data_file_view(Context *context, DataFile *file, long index);
/* Such as "runs.csv has the columns 'time', 'y'". */
const char *data_file_contents(Context *context, const DataFile *file);

#endif

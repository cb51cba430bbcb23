/* An open data file of any format: a table, or named arrays that are read when first needed.
 *
 * A new format is one function that fills in a DataFile, and one row of the table in file.c. */
#ifndef TACIT_IO_FILE_H
#define TACIT_IO_FILE_H

#include "runtime/io/bind.h"
#include "runtime/io/view.h"

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

typedef struct DataFile {
    Context *context;
    const char *path;
    int descriptor;
    long bytes;
    /* The format fills in the rest. */
    LIST(const char *) names; /* of the arrays, or of a table's columns if it has a header */
    long aliases;             /* how many of the last names are other ways to what the first ones hold */
    LIST(long) sparse;        /* the arrays that are sparse matrices, whose long forms become aliases */
    const Store *table;       /* or NULL */
    const Store *(*load)(struct DataFile *file, long index);
    /* The same without its cells; NULL if the format cannot tell. */
    const Store *(*outline)(struct DataFile *file, long index);
    char separator;          /* of the parts of a nested array's name; or 0 */
    const char *spike_times; /* the array that the format keeps them in; or NULL */
    bool counts_from_one;    /* as the language that the format comes from does */
    void *state;
    const Store **loaded;
} DataFile;

void csv_open(DataFile *file);
void hdf5_open(DataFile *file);
/* Whether HDF5 begins further on in the file. */
bool hdf5_has_user_block(const DataFile *file);
void json_open(DataFile *file);
void market_open(DataFile *file);
void matlab_open(DataFile *file);
/* Version 4 has no signature, but its first four bytes are a small number. */
bool matlab_begins_version_4(const char *start);
void npy_open(DataFile *file);
void npz_open_archive(DataFile *file);
/* The same, where some of the arrays may be the parts of SciPy's sparse matrix. */
void npz_open_data(DataFile *file);

/* Opens a file with no reader yet. */
DataFile *data_file_create(Context *context, const char *path);
/* What the file holds, if it is compressed with gzip; else itself. */
DataFile *data_file_unpacked(DataFile *file);
/* All its bytes, which must be UTF-8, and a zero. */
char *data_file_text(const DataFile *file);
/* Reads exactly that many bytes, or fails. */
void data_file_read(const DataFile *file, long offset, void *into, long bytes);
/* FILE:KEY. */
const char *data_file_source(const DataFile *file, const char *key);
/* Says why an array cannot be read, or the file if `key` is NULL. */
_Noreturn void data_file_refuse(const DataFile *file, const char *key, const char *reason);
DataFile *data_files_open(Context *context, DataFiles *files, const char *path);

/* The last part of a nested array's name. */
const char *data_file_leaf(const DataFile *file, const char *name);
/* The array or column of that name; failing that, in any letter case, and then by the last part of its name;
 * or -1. Two is a failure, but an alias gives way. */
long data_file_find(Context *context, const DataFile *file, const char *name);
/* An array's shape and type without reading it; NULL if the format cannot tell. */
const Store *data_file_outline(DataFile *file, long index);
/* An array, or a column as a table of one column. */
View data_file_view(Context *context, DataFile *file, long index);
/* Such as "runs.csv has the columns 'time', 'y'". */
const char *data_file_contents(Context *context, const DataFile *file);

/* `library_try`, for a file that cannot be read without the library. */
void data_file_needs(const DataFile *file, const char *library, const char *const *names, void *pointers);
/* A path by which a library opens the very file that is open here. */
const char *data_file_path(const DataFile *file);

#endif

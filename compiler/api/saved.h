/* A saved fit, opened again. */
#ifndef TACIT_API_SAVED_H
#define TACIT_API_SAVED_H

#include "compiler/api/study.h"

bool saved_is_directory(const char *path);
/* Reads the record with its values, and refuses a prediction. */
const FitRecord *saved_fit(Context *context, const char *directory);
/* The fit's model under its settings, bound to the data that were fitted. */
Study *saved_study(Context *context, const Options *options, const FitRecord *fit, const char *directory);
/* Appends the new data that the study's options name. */
Extension saved_extend(Study *study, const FitRecord *fit);
/* Cuts values down to the new positions, and returns the dimensions that they then lie over. */
Dataset saved_cut_to_new(const Study *study, Value *values, long count);
/* The value of that name, which the user gave. */
const Value *saved_value(Context *context, const FitRecord *record, const char *directory, const char *name);

#endif

/* A study: one model with its settings and data, from which graphs are made to fit, score and predict. */
#ifndef TACIT_API_STUDY_H
#define TACIT_API_STUDY_H

#include "compiler/api/options.h"
#include "compiler/plan/plan.h"
#include "runtime/io/bind.h"
#include "runtime/io/fit_save.h"

typedef struct {
    Context *context;
    const char *path;
    Options options; /* with the model's defaults */
    DataFiles *files;
    Declarations *declarations;
    Dataset *dataset;
    const char *along;      /* the dimension that new data extend, once a fit has chosen it; or NULL */
    const char *plan;       /* the line of the latest plan that was run */
    const DataVariable *by; /* the column of --by, which is last in the dataset; or NULL */
    const char *label;      /* in the study of one label of that column */
    NamedArrays starts;     /* what --init gave, to be saved */
    const char *directory;  /* of the saved fit that it was read from, or NULL */
} Study;

typedef struct {
    ObjectiveKind kind;
    double value;
    long points;
    double chance; /* as in a Result */
    double base;   /* the objective of the other cells, which was taken off; NaN if it is not of their true
                      values */
} Score;

/* Reads the model. If `files` is NULL, the study reads data files for itself. */
Study *study_declare(Context *context, const Options *options, DataFiles *files, const char *path);
/* Adds the column of --by to the dataset, over the dimension `rows`. */
void study_add_column(Study *study, const char *name, const char *rows);
DataRequest study_request(const Study *study, Strings data, Strings take, Strings holdout);
void study_bind(Study *study);
/* Appends new data along the dimension of that name. What the fit held out stays unseen. */
Extension study_extend(Study *study, const char *along, Strings data, Strings take);
/* The dimension of that name, which a flag gave. */
Dim *study_find_dim(const Study *study, const char *flag, const char *name);
/* The option "along", or else the first axis of a factor that no continuous param has; or NULL. */
const char *study_choose_along(const Study *study, const Model *model);

/* Plans and runs a graph. The result is finite. */
Result *study_run(Study *study, Model *model, Goal goal, const Control *control);
/* Fits a graph, and warns if the search was cut short. */
Result *study_fit(Study *study, Model *model, const Control *control);
/* A graph whose params are fixed at fitted values, other than discrete ones along new or held-out data. */
Model *study_fitted_model(Study *study, const Value *values, long count);
Control study_scoring_control(const Study *study);
/* The log density of the new or held-out cells, given the others and the fitted params. */
Score study_score(Study *study, const Value *values, long count);
/* The same for a fit just made, which a stop may leave without it. */
bool study_score_in_time(Study *study, Result *fit, Score *score);
json_t *score_json(Context *context, Score score);

/* SHA-256, in hexadecimal. */
const char *study_digest(Context *context, const Source *source);
/* Fails now if saving would fail later. */
FitTarget study_target(const Study *study, const char *path);
/* All of fit.json but the result: what was asked for, and the digests that identify the files. */
void study_describe(const Study *study, FitRecord *record, double seconds);
/* `dataset` is the study's own for a fit, whose data are saved too, and any other for a prediction. */
void study_save(const Study *study, FitTarget target, const FitRecord *record, const Dataset *dataset,
                const History *history);
/* The record of a fit, ready to save. `holdout` may be NULL. */
FitRecord *study_record_fit(const Study *study, const Result *result, const Score *holdout, double seconds);

#endif

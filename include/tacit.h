/* libtacit: compiles latent-variable models, fits them to data, and reads the saved fits.
 *
 * Create a job, give it options, run one command, read its output and messages, and destroy it. The library
 * neither prints nor exits. A job belongs to one thread at a time; separate jobs may run side by side,
 * though those that read HDF5 or MATLAB 7.3 files then need an HDF5 that was built thread-safe. */
#ifndef TACIT_H
#define TACIT_H

#include <signal.h>
#include <stdio.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
    TACIT_OK,
    TACIT_BAD_INPUT, /* a fault in the model or the data */
    TACIT_BAD_CALL,  /* a wrong option or argument */
    TACIT_NUMERICAL,
    TACIT_BUG /* a fault in Tacit */
} TacitStatus;

typedef struct TacitJob TacitJob;

/* Returns NULL when memory has run out. */
TacitJob *tacit_create(void);
void tacit_destroy(TacitJob *job);

/* Under mpirun, joins the processes whose `words`, such as their arguments, are the same as these. All of
 * them must then give the job the same options and command. They share its work, one saves the result, and
 * all get its output and messages. MPI is started here and ended by `tacit_destroy`, so a process can join
 * once, and must not use MPI itself. The job must then stay on this thread until it is destroyed.
 * Without a launcher this does nothing. */
TacitStatus tacit_join(TacitJob *job, const char *const *words, int count);
/* This process's number among those that have joined, from 0, and how many they are. */
int tacit_rank(const TacitJob *job);
int tacit_ranks(const TacitJob *job);

/* Sets the option that the command line spells `--name value`; `value` is NULL for a switch. The option
 * "data" adds one data argument. Strings are copied. */
TacitStatus tacit_option(TacitJob *job, const char *name, const char *value);

/* Called during a fit, on the thread that runs the command. `objective` is NaN while there is none.
 * `chance` is a contrastive score's chance level, which is below 0, and is 0 for any other objective.
 * `detail` is a few words on what is changing, or NULL. */
typedef void TacitProgress(void *listener, double fraction, long iteration, double objective, double chance,
                           const char *detail);
void tacit_on_progress(TacitJob *job, TacitProgress *progress, void *listener);
/* Once `*flag` is not 0, the command stops, as it does when the option "time" runs out. A fit saves the best
 * that it has found; a command that has no result yet fails, and changes no file. */
void tacit_stop_on(TacitJob *job, const volatile sig_atomic_t *flag);
/* For another thread to ask while a command runs. NULL, unless the command is held up past its stop, as by a
 * pipe or in another library, and has nothing to save. The process may then end, with this message. */
const char *tacit_overdue(TacitJob *job);

/* The commands. `model` is the path of a model's text, and `fit` that of a saved fit. */
TacitStatus tacit_check(TacitJob *job, const char *model);
TacitStatus tacit_explain(TacitJob *job, const char *model);
TacitStatus tacit_fit(TacitJob *job, const char *model);
TacitStatus tacit_select(TacitJob *job, const char *const *models, int count);
/* The summary if `name` is NULL, else that variable as CSV. Given a data file, what it holds. */
TacitStatus tacit_show(TacitJob *job, const char *fit, const char *name);
TacitStatus tacit_predict(TacitJob *job, const char *fit);
TacitStatus tacit_score(TacitJob *job, const char *fit);
/* `fit` may be a data file too, and `target` is FILE:KEY. */
TacitStatus tacit_decode(TacitJob *job, const char *fit, const char *name, const char *target);
/* `source` is a model or a fit. */
TacitStatus tacit_simulate(TacitJob *job, const char *source);
/* `source` is a fit or a data file. Both write the file that the option "output" names. */
TacitStatus tacit_plot(TacitJob *job, const char *source, const char *name);
TacitStatus tacit_report(TacitJob *job, const char *fit);
TacitStatus tacit_verify(TacitJob *job, const char *fit);
/* Writes NAME.tacit. `example` may be NULL; a NULL `name` lists the examples. */
TacitStatus tacit_new(TacitJob *job, const char *name, const char *example);
/* The model's equations in LaTeX. */
TacitStatus tacit_tex(TacitJob *job, const char *model);
/* Rewrites the file in the standard layout; with the option "check", only fails if that would change it. */
TacitStatus tacit_fmt(TacitJob *job, const char *model);
/* Serves the Language Server Protocol on these streams, until the client leaves. */
TacitStatus tacit_lsp(TacitJob *job, FILE *requests, FILE *replies);
TacitStatus tacit_version(TacitJob *job);

/* What the command produced, and its errors and warnings. Both are lines of UTF-8 with control characters
 * escaped, are never NULL, and last as long as the job. */
const char *tacit_output(const TacitJob *job);
const char *tacit_messages(const TacitJob *job);

/* The choice that `word` is most likely a misspelling of, or NULL. */
const char *tacit_suggest(const char *word, const char *const *choices, int count);

#ifdef __cplusplus
}
#endif

#endif

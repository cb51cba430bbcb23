/* Running a model until the plan suits what it finds.
 *
 * A plan rests on guesses that only the finished fit can check: that no unknown is huge
 * (compiler/plan/rounding.h), that a function's unknown inputs did not start folded
 * (compiler/plan/posterior/unfolding.h), and that its inducing points are enough
 * (compiler/plan/prepare/adequacy.h). Where one was wrong, the model is planned and run again. Whether that
 * is affordable goes by operations and not by the clock, so that a fit can be repeated. */
#ifndef TACIT_API_REFIT_H
#define TACIT_API_REFIT_H

#include "compiler/plan/plan.h"

/* Gives the run that is kept and its plan, and leaves only its warnings in the context. */
Result *refit_run(Model *model, Goal goal, const Control *control, const Plan **plan);

#endif

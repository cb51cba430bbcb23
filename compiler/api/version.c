#include "compiler/api/job.h"

#include "compiler/jit/jit.h"
#include "config.h"
#include "runtime/linalg/dense.h"

static void version(TacitJob *job) {
    const Target *target = jit_target();
    text_append(job->context, &job->output,
                "tacit %s\nLLVM %s for %s, with vectors of %d float64s\nOpenBLAS kernel %s\n",
                PACKAGE_VERSION, target->llvm_version, target->cpu, target->width, dense_kernel_name());
}

TacitStatus tacit_version(TacitJob *job) { return job_run(job, version, NULL); }

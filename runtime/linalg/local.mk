libtacit_a_SOURCES += \
	runtime/linalg/dense.c runtime/linalg/dense.h \
	runtime/linalg/engine.c runtime/linalg/engine.h runtime/linalg/engine_template.h \
	runtime/linalg/engine_avx2.c runtime/linalg/engine_avx512.c \
	runtime/linalg/engine_portable.c runtime/linalg/engine_scalar.c \
	runtime/linalg/envelope.c runtime/linalg/envelope.h \
	runtime/linalg/filter.c runtime/linalg/filter.h runtime/linalg/filter_steps.c runtime/linalg/filter_steps.h \
	runtime/linalg/filter_query.c runtime/linalg/filter_query.h runtime/linalg/filter_schedule.c \
	runtime/linalg/fourier.c runtime/linalg/fourier.h \
    runtime/linalg/periodogram.c runtime/linalg/periodogram.h \
	runtime/linalg/fronts.h runtime/linalg/lanes.h \
	runtime/linalg/hmm.c runtime/linalg/hmm.h \
	runtime/linalg/lanczos.c runtime/linalg/lanczos.h \
	runtime/linalg/large.c runtime/linalg/large.h \
	runtime/linalg/ordering.c runtime/linalg/ordering.h \
	runtime/linalg/pattern.c runtime/linalg/pattern.h \
	runtime/linalg/probe.c runtime/linalg/probe.h \
	runtime/linalg/small_template.h \
	runtime/linalg/smoother.c runtime/linalg/smoother.h \
	runtime/linalg/spectral.c runtime/linalg/spectral.h runtime/linalg/spectral_template.h \
	runtime/linalg/sweeps.c runtime/linalg/sweeps.h \
	runtime/linalg/tree.c runtime/linalg/tree.h \
	compiler/ir/matrix.c compiler/ir/sparse.c compiler/ir/sparse.h

check_PROGRAMS += tests/unit/convolution
check_PROGRAMS += tests/unit/matrix
check_PROGRAMS += tests/unit/sparse

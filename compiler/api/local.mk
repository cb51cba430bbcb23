include_HEADERS = include/tacit.h
libtacit_a_SOURCES += \
	compiler/api/assign.c \
	compiler/api/assign.h \
	compiler/api/candidates.c \
	compiler/api/candidates.h \
	compiler/api/decode.c \
	compiler/api/examples.h \
	compiler/api/explain.c \
	compiler/api/fit.c \
	compiler/api/job.c \
	compiler/api/job.h \
	compiler/api/join.c \
	compiler/api/new.c \
	compiler/api/options.c \
	compiler/api/options.h \
	compiler/api/parts.c \
	compiler/api/parts.h \
	compiler/api/plot.c \
	compiler/api/predict.c \
	compiler/api/record.c \
	compiler/api/refit.c \
	compiler/api/refit.h \
    compiler/api/resample.c compiler/api/resample.h \
	compiler/api/saved.c \
	compiler/api/saved.h \
	compiler/api/select.c \
	compiler/api/show.c \
	compiler/api/simulate.c \
	compiler/api/stack.c \
	compiler/api/stack.h \
	compiler/api/standings.c \
	compiler/api/standings.h \
	compiler/api/study.c \
	compiler/api/study.h \
	compiler/api/suggest.c \
	compiler/api/tools.c \
	compiler/api/uncertainty.c \
	compiler/api/uncertainty.h \
	compiler/api/verify.c \
	compiler/api/version.c

nodist_libtacit_a_SOURCES += compiler/api/examples.c
CLEANFILES += compiler/api/examples.c
compiler/api/examples.c: $(srcdir)/stdlib/embed.sh $(srcdir)/models/*.tacit
	$(AM_V_GEN)$(MKDIR_P) $(@D) && \
	$(SHELL) $(srcdir)/stdlib/embed.sh compiler/api/examples.h example $(srcdir)/models/*.tacit >$@.tmp && mv $@.tmp $@

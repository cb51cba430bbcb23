include_HEADERS = include/tacit.h
libtacit_a_SOURCES += \
	compiler/api/assign.c \
	compiler/api/assign.h \
	compiler/api/candidates.c \
	compiler/api/candidates.h \
	compiler/api/decode.c \
	compiler/api/explain.c \
	compiler/api/fit.c \
	compiler/api/job.c \
	compiler/api/job.h \
	compiler/api/options.c \
	compiler/api/options.h \
	compiler/api/predict.c \
	compiler/api/record.c \
	compiler/api/saved.c \
	compiler/api/saved.h \
	compiler/api/select.c \
	compiler/api/show.c \
	compiler/api/standings.c \
	compiler/api/standings.h \
	compiler/api/study.c \
	compiler/api/study.h \
	compiler/api/suggest.c \
	compiler/api/version.c

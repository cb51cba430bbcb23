libtacit_a_SOURCES += \
    compiler/check/builtins.c compiler/check/call.c compiler/check/check.h compiler/check/checker.h \
    compiler/check/declare.c compiler/check/elaborate.c compiler/check/errors.c compiler/check/expression.c \
    compiler/check/factor.c compiler/check/index.c compiler/check/law.c compiler/check/load.c \
    compiler/check/missing.c compiler/check/model.c compiler/check/model.h compiler/check/process.c \
    compiler/check/range.c compiler/check/reduce.c compiler/check/scope.c compiler/check/shape.c \
    compiler/check/choice.c compiler/check/couple.c compiler/check/recur.c \
    compiler/check/cut.c compiler/check/fitted.c compiler/check/standin.c \
    compiler/check/inspect.c compiler/check/inspect.h \
    compiler/check/net.c compiler/check/require.c compiler/check/sample.c compiler/check/share.c \
    compiler/check/statement.c compiler/check/support.c compiler/check/support.h compiler/check/type.c
check_PROGRAMS += tests/unit/check_errors tests/unit/check_library tests/unit/check_model tests/unit/check_nets

.PHONY: refresh-errors
refresh-errors: tests/unit/check_errors$(EXEEXT)
	REFRESH_ERRORS=1 srcdir='$(srcdir)' tests/unit/check_errors$(EXEEXT)

bin_PROGRAMS += tacit
tacit_SOURCES = \
	compiler/cli/check.c \
	compiler/cli/command.c \
	compiler/cli/command.h \
	compiler/cli/decode.c \
	compiler/cli/explain.c \
	compiler/cli/fit.c \
	compiler/cli/fmt.c \
	compiler/cli/lsp.c \
	compiler/cli/main.c \
	compiler/cli/new.c \
	compiler/cli/plot.c \
	compiler/cli/predict.c \
	compiler/cli/report.c \
	compiler/cli/score.c \
	compiler/cli/select.c \
	compiler/cli/show.c \
	compiler/cli/simulate.c \
	compiler/cli/terminal.c \
	compiler/cli/terminal.h \
	compiler/cli/tex.c \
	compiler/cli/verify.c

libtacit_a_SOURCES += \
    compiler/syntax/message.c compiler/syntax/message.h \
    compiler/syntax/parse.c compiler/syntax/parse.h compiler/syntax/syntax.h
GENERATED_SYNTAX = compiler/syntax/grammar.c compiler/syntax/grammar.h compiler/syntax/scanner.c
nodist_libtacit_a_SOURCES = $(GENERATED_SYNTAX)
BUILT_SOURCES += compiler/syntax/grammar.h
CLEANFILES += $(GENERATED_SYNTAX)

compiler/syntax/grammar.c: $(srcdir)/compiler/syntax/grammar.y
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(firstword $(YACC)) -Wall -d -o $@ $(srcdir)/compiler/syntax/grammar.y
compiler/syntax/grammar.h: compiler/syntax/grammar.c
compiler/syntax/parse.$(OBJEXT) compiler/syntax/scanner.$(OBJEXT): compiler/syntax/grammar.h
compiler/syntax/scanner.c: $(srcdir)/compiler/syntax/scanner.l
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(LEX) -o $@ $(srcdir)/compiler/syntax/scanner.l
check_PROGRAMS += tests/unit/syntax

PRELUDE_FILES = $(srcdir)/stdlib/maths.tacit $(srcdir)/stdlib/kernels.tacit $(srcdir)/stdlib/special.tacit \
    $(srcdir)/stdlib/distributions.tacit $(srcdir)/stdlib/modifiers.tacit
MODULE_FILES = $(srcdir)/stdlib/nets.tacit
libtacit_a_SOURCES += stdlib/library.h
nodist_libtacit_a_SOURCES += stdlib/library.c
CLEANFILES += stdlib/library.c

stdlib/library.c: $(srcdir)/stdlib/local.mk $(srcdir)/stdlib/embed.sh $(PRELUDE_FILES) $(MODULE_FILES)
	$(AM_V_GEN)$(MKDIR_P) $(@D) && \
	$(SHELL) $(srcdir)/stdlib/embed.sh stdlib/library.h prelude $(PRELUDE_FILES) >$@.tmp && \
	$(SHELL) $(srcdir)/stdlib/embed.sh stdlib/library.h module $(MODULE_FILES) >>$@.tmp && mv $@.tmp $@

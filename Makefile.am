# One build for the whole tree. Each folder lists its own files in a local.mk.

# WERROR=-Werror in the environment makes these fatal.
WARNINGS = -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wformat=2
AM_CPPFLAGS = -I$(srcdir) -I$(srcdir)/include -D_GNU_SOURCE $(LLVM_CFLAGS) $(DEPENDENCIES_CFLAGS) $(CMOCKA_CFLAGS) \
	$(MATIO_CFLAGS) $(HDF5_CFLAGS) $(PLPLOT_CFLAGS) $(PANGO_CFLAGS) $(MPI_CFLAGS)
AM_CFLAGS = -std=c11 $(OPENMP_CFLAGS) $(WARNINGS) $(WERROR)
LDADD = libtacit.a $(LLVM_LIBS) $(DEPENDENCIES_LIBS) $(CMOCKA_LIBS)
AM_LDFLAGS = -Wl,--as-needed
AM_DEFAULT_SOURCE_EXT = .c

noinst_LIBRARIES = libtacit.a
libtacit_a_SOURCES =
bin_PROGRAMS =
check_PROGRAMS =
TESTS = $(check_PROGRAMS)
BUILT_SOURCES =
CLEANFILES =
EXTRA_DIST = .clang-format .clang-tidy environment.yml pyproject.toml quickstart

include runtime/support/local.mk
include runtime/ranks/local.mk
include runtime/linalg/local.mk
include runtime/fit/local.mk
include runtime/sample/local.mk
include runtime/cluster/local.mk
include runtime/io/local.mk
include runtime/figure/local.mk
include runtime/report/local.mk
include compiler/syntax/local.mk
include compiler/check/local.mk
include compiler/ir/local.mk
include compiler/plan/local.mk
include compiler/simulate/local.mk
include compiler/lower/local.mk
include compiler/jit/local.mk
include compiler/tools/local.mk
include compiler/api/local.mk
include compiler/cli/local.mk
include stdlib/local.mk
include editor/local.mk
include scripts/local.mk
include tests/local.mk

# The tarball has these folders whole, less what a build or a test leaves in them.
SOURCE_FOLDERS = .ci compiler docs editor examples include models runtime scripts stdlib tests
BY_PRODUCTS = $(CLEANFILES) $(check_PROGRAMS) *.o *.log *.trs *.fit *.vsix *~ .deps .dirstamp .*_cache __pycache__ \
	node_modules editor/vscode/dist
dist-hook:
	set -f; tar -cf - -C $(srcdir) $(addprefix --exclude=,$(BY_PRODUCTS)) $(SOURCE_FOLDERS) | tar -xf - -C $(distdir)
	for page in $(srcdir)/*.md; do test ! -f "$$page" || cp -f "$$page" $(distdir); done

# For clang-tidy, which compiles each file itself.
.PHONY: compile-flags
compile-flags: $(BUILT_SOURCES)
	@echo $(DEFAULT_INCLUDES) $(AM_CPPFLAGS) $(CPPFLAGS) $(AM_CFLAGS)

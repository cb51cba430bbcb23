TESTS += tests/run-cli
AM_TESTS_ENVIRONMENT = export TACIT='$(abs_builddir)/tacit$(EXEEXT)' PYTHON='$(PYTHON)';

# A program that tests/cli drives, and no test by itself.
EXTRA_PROGRAMS = tests/probe
check_DATA = tests/probe$(EXEEXT)
CLEANFILES += tests/probe$(EXEEXT)

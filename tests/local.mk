TESTS += tests/run-cli
AM_TESTS_ENVIRONMENT = export TACIT='$(abs_builddir)/tacit$(EXEEXT)' PYTHON='$(PYTHON)';

# Programs that tests/cli drives, and no tests by themselves.
EXTRA_PROGRAMS = tests/probe tests/slopes
check_DATA = tests/probe$(EXEEXT) tests/slopes$(EXEEXT)
CLEANFILES += tests/probe$(EXEEXT) tests/slopes$(EXEEXT)

"""Effective draws for each CPU second, beside CmdStan and nutpie."""

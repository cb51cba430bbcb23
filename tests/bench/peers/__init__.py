"""The other tools, as scripts that import only what a user of that tool would."""

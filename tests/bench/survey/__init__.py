"""A wide survey of speed: many models and their twins, through every command and at several sizes."""

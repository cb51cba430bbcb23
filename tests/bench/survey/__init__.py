"""A wide survey of speed: many models, each beside a reworded twin, through every command and at several sizes."""

"""A task from its name, an actor in the task's own units, its file and its film."""

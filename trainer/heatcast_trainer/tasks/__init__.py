"""Two public tasks, solved with the trainer's own learners."""

"""Solves two public tasks with the trainer's own learners."""

"""The bench behind `armsim compare`: controllers side by side on one plant, task and set of noise draws."""

"""How a procedure does in repeated experiments: power, coverage, ROC and recovery."""

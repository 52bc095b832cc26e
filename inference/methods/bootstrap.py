from inference.frequentist.procedures.bootstrap import bootstrap_spread

__all__ = ["bootstrap_spread"]

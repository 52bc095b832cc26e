"""The numbers behind the plots of frequentist and simulation outputs."""

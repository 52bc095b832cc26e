"""The likelihood with its latent parameters integrated out."""

from inference.model.latent.checking import Accuracy, accuracy
from inference.model.latent.marginal import Marginal, marginal_of, modes

__all__ = ["Accuracy", "Marginal", "accuracy", "marginal_of", "modes"]

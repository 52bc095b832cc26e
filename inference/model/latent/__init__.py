"""The likelihood with its latent parameters integrated out."""

from inference.model.latent.checking import Accuracy, accuracy
from inference.model.latent.conditional import conditional_variances, modes, modes_of_each
from inference.model.latent.marginal import Marginal, marginal_of
from inference.model.latent.mixed import Members
from inference.model.latent.routes import accurate_mixed, mixed_of

__all__ = [
    "Accuracy",
    "Marginal",
    "Members",
    "accuracy",
    "accurate_mixed",
    "conditional_variances",
    "marginal_of",
    "mixed_of",
    "modes",
    "modes_of_each",
]

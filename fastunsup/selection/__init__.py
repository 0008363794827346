"""Help with choosing the number of clusters or components."""

from .elbows import Elbow, elbow
from .mixtures import MixtureChoice, choose_mixture
from .silhouettes import silhouette_samples, silhouette_score

__all__ = [
    "Elbow",
    "MixtureChoice",
    "choose_mixture",
    "elbow",
    "silhouette_samples",
    "silhouette_score",
]

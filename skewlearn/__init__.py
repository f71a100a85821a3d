"""Walsh spectra from skewed binary data, and additive models boosted across scales."""

from skewlearn import datasets, distributed, plot, theory
from skewlearn.additive.estimators import MultiscaleBoostClassifier, MultiscaleBoostRegressor
from skewlearn.gp.fourier import BayesianFourierRegressor
from skewlearn.gp.landscape import LandscapeRegressor
from skewlearn.gp.mutations import apply_mutations
from skewlearn.gp.sequences import encode_sequences
from skewlearn.lasso.estimator import FourierLassoCV
from skewlearn.papers.dss import DSSRegressor
from skewlearn.papers.mdft import MDFTRegressor
from skewlearn.papers.resampling import ResamplingRegressor
from skewlearn.papers.scale_space import ScaleSpaceBooster
from skewlearn.scan.tally import Tally
from skewlearn.sparse.estimator import SparseFourierRegressor
from skewlearn.storage import load, save
from skewlearn.walsh.spectrum import Spectrum
from skewlearn.walsh.transform import inverse_walsh_transform, walsh_transform
from skewlearn.walsh.trees import DecisionTree

__version__ = "0.2.0"

__all__ = [
    "BayesianFourierRegressor",
    "DSSRegressor",
    "DecisionTree",
    "FourierLassoCV",
    "LandscapeRegressor",
    "MDFTRegressor",
    "MultiscaleBoostClassifier",
    "MultiscaleBoostRegressor",
    "ResamplingRegressor",
    "ScaleSpaceBooster",
    "SparseFourierRegressor",
    "Spectrum",
    "Tally",
    "apply_mutations",
    "datasets",
    "distributed",
    "encode_sequences",
    "inverse_walsh_transform",
    "load",
    "plot",
    "save",
    "theory",
    "walsh_transform",
]

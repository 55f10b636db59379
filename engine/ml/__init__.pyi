from .estimator import Estimator as Estimator
from .kmeans import KMeans as KMeans
from .model import Model as Model
from .ridge import Ridge as Ridge
from .values import from_value as from_value
from .values import to_value as to_value

"""Models with scikit-learn's protocol. Each is also `fit_<name>` in SQL."""

# Made by `python -m splaydb.api.reference`.
# pyright: reportMissingImports=false
# ruff: noqa
# fmt: off

import datetime as dt
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import polars as pl

from .engine.ml.forecasts.arima import ARIMA as _ARIMA
from .engine.ml.trees.adaboost import AdaBoostClassifier as _AdaBoostClassifier
from .engine.ml.trees.adaboost import AdaBoostRegressor as _AdaBoostRegressor
from .engine.ml.trees.forests import BaggingClassifier as _BaggingClassifier
from .engine.ml.trees.forests import BaggingRegressor as _BaggingRegressor
from .engine.ml.mixtures.counts import BinomialMixture as _BinomialMixture
from .engine.ml.clusters.bisecting import BisectingKMeans as _BisectingKMeans
from .engine.ml.trees.boosting import BoostingClassifier as _BoostingClassifier
from .engine.ml.trees.boosting import BoostingRegressor as _BoostingRegressor
from .engine.ml.roles import Clusterer as Clusterer
from .engine.ml.trees.forests import CompletelyRandomForestClassifier as _CompletelyRandomForestClassifier
from .engine.ml.trees.forests import CompletelyRandomForestRegressor as _CompletelyRandomForestRegressor
from .engine.ml.recommenders.content import ContentBased as _ContentBased
from .engine.ml.trees.deep import DeepForestClassifier as _DeepForestClassifier
from .engine.ml.trees.deep import DeepForestRegressor as _DeepForestRegressor
from .engine.ml.mixtures.gaussian import DirichletMixture as _DirichletMixture
from .engine.ml.text.clusters import DocumentClusters as _DocumentClusters
from .engine.ml.forecasts.smoothing import ETS as _ETS
from .engine.ml.linear.least_squares import ElasticNet as _ElasticNet
from .engine.ml.estimator import Estimator as Estimator
from .engine.ml.recommenders.machines import FmClassifier as _FmClassifier
from .engine.ml.recommenders.machines import FmRegressor as _FmRegressor
from .engine.ml.trees.forests import ForestClassifier as _ForestClassifier
from .engine.ml.trees.forests import ForestRegressor as _ForestRegressor
from .engine.ml.mixtures.fuzzy import FuzzyCMeans as _FuzzyCMeans
from .engine.ml.forecasts.garch import GARCH as _GARCH
from .engine.ml.mixtures.gaussian import GaussianMixture as _GaussianMixture
from .engine.ml.recommenders.factorization import ImplicitAls as _ImplicitAls
from .engine.ml.recommenders.neighbourhoods import ItemItem as _ItemItem
from .engine.ml.clusters.kmeans import KMeans as _KMeans
from .engine.ml.clusters.kmeans import KMedians as _KMedians
from .engine.ml.clusters.kmeans import KMedoids as _KMedoids
from .engine.ml.neighbours.models import KNNClassifier as _KNNClassifier
from .engine.ml.neighbours.models import KNNRegressor as _KNNRegressor
from .engine.ml.linear.least_squares import Lasso as _Lasso
from .engine.ml.linear.least_squares import Linear as _Linear
from .engine.ml.linear.classifiers import Logistic as _Logistic
from .engine.ml.recommenders.factorization import LogisticFactorization as _LogisticFactorization
from .engine.ml.recommenders.factorization import MatrixFactorization as _MatrixFactorization
from .engine.ml.clusters.mean_shift import MeanShift as _MeanShift
from .engine.ml.model import Model as Model
from .engine.ml.mixtures.counts import MultinomialMixture as _MultinomialMixture
from .engine.ml.bayes import NaiveBayes as _NaiveBayes
from .engine.ml.neighbours.models import NearestRows as _NearestRows
from .engine.ml.networks.models import NetworkClassifier as _NetworkClassifier
from .engine.ml.networks.models import NetworkRegressor as _NetworkRegressor
from .engine.ml.transformers import OneHot as _OneHot
from .engine.ml.components import PCA as _PCA
from .engine.ml.linear.classifiers import Perceptron as _Perceptron
from .engine.ml.text.plsa import Plsa as _Plsa
from .engine.ml.linear.least_squares import Ridge as _Ridge
from .engine.ml.transformers import Scaler as _Scaler
from .engine.ml.clusters.kmeans import SphericalKMeans as _SphericalKMeans
from .engine.ml.recommenders.factorization import SvdPlusPlus as _SvdPlusPlus
from .engine.ml.symbolic.model import SymbolicRegressor as _SymbolicRegressor
from .engine.ml.text.tfidf import Tfidf as _Tfidf
from .engine.ml.trees.single import TreeClassifier as _TreeClassifier
from .engine.ml.trees.single import TreeRegressor as _TreeRegressor
from .engine.ml.components import TruncatedSVD as _TruncatedSVD
from .engine.ml.recommenders.neighbourhoods import UserUser as _UserUser
from .engine.ml.text.word2vec import Word2Vec as _Word2Vec
from .engine.ml.boosted import adaboost as adaboost
from .engine.ml.neighbours.measures import distance_matrix as distance_matrix
from .engine.ml.values import from_value as from_value
from .engine.ml.linear.one_vs_all import one_vs_all as one_vs_all
from .engine.ml.values import to_value as to_value

class ARIMA(_ARIMA):
    """ARIMA(p, d, q), with seasonal terms if there is a `period`, by exact maximum likelihood.

    Orders left NULL are chosen: `seasonal_d` by the strength of the season, `d` by KPSS, and the
    others by a stepwise search for the lowest AICc. `constant` is the mean of the differenced
    series, which is a drift after one difference. By default only an undifferenced series has
    one, as in statsmodels, but a search also tries a drift. NULLs inside keep their places.

    Example:
        SELECT sym, describe_model(fit_arima(close ORDER BY date)) FROM daily GROUP BY sym
    """
    def __init__(self, p: int | None = None, d: int | None = None, q: int | None = None, seasonal_p: int | None = None, seasonal_d: int | None = None, seasonal_q: int | None = None, period: int | None = None, constant: bool | None = None) -> None: ...

class AdaBoostClassifier(_AdaBoostClassifier):
    """Discrete AdaBoost (SAMME for K > 2 classes) of up to `trees` trees, by default stumps.

    A tree with weighted error e votes with alpha = ½·ln((K - 1)(1 - e)/e). Boosting stops at a tree
    with no error, or no better than chance. Probabilities are the softmax of twice the votes.

    Example:
        SELECT fit_adaboost_classifier([open, volume], close > open, trees := 20).trees FROM daily
    """
    def __init__(self, algorithm: Literal['cart', 'id3', 'c4.5', 'thaid'] = 'cart', impurity: Literal['gini', 'entropy', 'misclassification'] | None = None, max_depth: int | None = 1, max_leaves: int | None = None, min_split: int = 2, min_leaf: int = 1, min_gain: float = 0.0, max_features: Literal['all', 'sqrt', 'third'] | int | float = 'all', bins: int | None = None, seed: int = 0, trees: int = 50) -> None: ...

class AdaBoostRegressor(_AdaBoostRegressor):
    """AdaBoost.R2 with linear loss: the weighted median of up to `trees` trees of reweighted rows.

    Example:
        SELECT fit_adaboost_regressor([open], close, trees := 20).trees FROM daily
    """
    def __init__(self, algorithm: Literal['cart', 'id3', 'c4.5', 'aid'] = 'cart', impurity: Literal['squared_error', 'absolute_error'] | None = None, max_depth: int | None = 3, max_leaves: int | None = None, min_split: int = 2, min_leaf: int = 1, min_gain: float = 0.0, max_features: Literal['all', 'sqrt', 'third'] | int | float = 'all', bins: int | None = None, seed: int = 0, trees: int = 50) -> None: ...

class BaggingClassifier(_BaggingClassifier):
    """`trees` trees as of `fit_tree_classifier`, each on n rows drawn with replacement.

    It averages their probabilities, or counts their votes if `voting` is 'hard'. `oob_score` is
    the accuracy on each row of the trees that did not draw it.

    Example:
        SELECT fit_bagging_classifier([close], sym, trees := 9, max_depth := 6).oob_score FROM daily
    """
    def __init__(self, algorithm: Literal['cart', 'id3', 'c4.5', 'thaid'] = 'cart', impurity: Literal['gini', 'entropy', 'misclassification'] | None = None, max_depth: int | None = None, max_leaves: int | None = None, min_split: int = 2, min_leaf: int = 1, min_gain: float = 0.0, max_features: Literal['all', 'sqrt', 'third'] | int | float = 'all', bins: int | None = None, seed: int = 0, trees: int = 100, voting: Literal['soft', 'hard'] = 'soft') -> None: ...

class BaggingRegressor(_BaggingRegressor):
    """The mean of `trees` trees, each on n rows drawn with replacement. `oob_score` is an R².

    Example:
        SELECT fit_bagging_regressor([open], close, trees := 10).oob_score FROM daily
    """
    def __init__(self, algorithm: Literal['cart', 'id3', 'c4.5', 'aid'] = 'cart', impurity: Literal['squared_error', 'absolute_error'] | None = None, max_depth: int | None = None, max_leaves: int | None = None, min_split: int = 2, min_leaf: int = 1, min_gain: float = 0.0, max_features: Literal['all', 'sqrt', 'third'] | int | float = 'all', bins: int | None = None, seed: int = 0, trees: int = 100) -> None: ...

class BinomialMixture(_BinomialMixture):
    """As `fit_multinomial_mixture`, for features that each count the successes of `trials` tries.

    With one trial, they are flags. If rows differ in their trials, give the successes and the
    failures to `fit_multinomial_mixture`.

    Example:
        SELECT describe_model(fit_binomial_mixture([rises], trials := 20))
        FROM (SELECT count_if(close > open) AS rises FROM daily GROUP BY date)
    """
    def __init__(self, k: int = 2, iterations: int = 200, restarts: int = 3, start: Literal['kmeans', 'random'] | Sequence[Sequence[float] | np.ndarray | pl.Series] | np.ndarray | pl.Series = 'kmeans', tolerance: float = 0.0001, seed: int = 0, mixing: Literal['fitted', 'equal'] | Sequence[float] | np.ndarray | pl.Series = 'fitted', smoothing: float = 0.0, trials: int = 1) -> None: ...

class BisectingKMeans(_BisectingKMeans):
    """`k` clusters, by splitting that of most inertia, or of most rows, in two by `fit_kmeans`.

    Split number i makes cluster i. `predict` follows the splits, so a row's cluster need not have
    the nearest centre.

    Example:
        SELECT describe_model(fit_bisecting_kmeans(struct_pack(open, close), k := 4)) FROM daily
    """
    def __init__(self, k: int = 8, split: Literal['inertia', 'size'] = 'inertia', iterations: int = 300, restarts: int = 3, tolerance: float = 0.0001, seed: int = 0) -> None: ...

class BoostingClassifier(_BoostingClassifier):
    """Gradient boosting of the log loss: `trees` rounds of one tree, or of one for each class.

    Trees are stumps unless `max_leaves` or `max_depth` is given. With gradients and hessians that
    sum to G and H, a leaf is -G/(H + `reg_lambda`), times `learning_rate`. A split must gain more
    than `gamma`, and leave an H of `min_leaf_weight` on each side. Without `second_order`, splits
    heed only the gradients. With `early_stopping`, a random `validation` share of the rows is held
    out; the fit ends when their loss has not fallen for that many rounds, and keeps the best round.

    Example:
        SELECT fit_boosting_classifier(
            struct_pack(sym, open, volume), close > open, max_leaves := 31, early_stopping := 10
        ).validation_loss FROM daily
    """
    def __init__(self, trees: int = 100, max_leaves: int | None = None, learning_rate: float = 0.1, max_depth: int | None = None, reg_lambda: float = 1.0, gamma: float = 0.0, min_leaf_weight: float = 0.001, early_stopping: int | None = None, validation: float = 0.1, bins: int = 255, seed: int = 0, second_order: bool = True) -> None: ...

class BoostingRegressor(_BoostingRegressor):
    """Gradient boosting of half the squared error, with the options of `fit_boosting_classifier`.

    Example:
        SELECT sym, fit_boosting_regressor([open, volume], close, max_leaves := 8).leaves
        FROM daily GROUP BY sym
    """
    def __init__(self, trees: int = 100, max_leaves: int | None = None, learning_rate: float = 0.1, max_depth: int | None = None, reg_lambda: float = 1.0, gamma: float = 0.0, min_leaf_weight: float = 0.001, early_stopping: int | None = None, validation: float = 0.1, bins: int = 255, seed: int = 0) -> None: ...

class CompletelyRandomForestClassifier(_CompletelyRandomForestClassifier):
    """The mean of `trees` trees on all rows, which split a random feature at a random place.

    Each grows until its nodes are pure, or have fewer than `min_split` rows.

    Example:
        SELECT fit_completely_random_forest_classifier([open], close > open, trees := 10).leaves
        FROM daily
    """
    def __init__(self, trees: int = 100, max_depth: int | None = None, min_split: int = 10, bins: int | None = None, seed: int = 0) -> None: ...

class CompletelyRandomForestRegressor(_CompletelyRandomForestRegressor):
    """As `fit_completely_random_forest_classifier`, for numbers.

    Example:
        SELECT fit_completely_random_forest_regressor([open], close, trees := 10).leaves FROM daily
    """
    def __init__(self, trees: int = 100, max_depth: int | None = None, min_split: int = 10, bins: int | None = None, seed: int = 0) -> None: ...

class ContentBased(_ContentBased):
    """Recommends by the items' features: a ridge regression of each user's ratings on them.

    The features are a struct of numbers, flags and texts, or a list of numbers, and are the same
    in all of an item's rows. A row with no user or no rating still makes its item known, so a
    LEFT JOIN from the items lets it recommend those that nobody has rated.

    Example:
        SELECT recommend(model, 'KO', k := 3) FROM (
            SELECT fit_content_based(struct_pack(day := dayname(date)), sym, date, close / open)
                   FILTER (sym <> 'KO' OR year(date) = 2020) AS model
            FROM daily
        )
    """
    def __init__(self, alpha: float = 1.0) -> None: ...

class DeepForestClassifier(_DeepForestClassifier):
    """gcForest: layers of `forests` forests, by turns random and completely random.

    A layer sees the features and the out-of-fold probabilities of the layer before it. Layers are
    added while their out-of-fold accuracy, `validation_score`, rises. A forest's `trees` are shared
    among the `folds`, and completely random ones do not split fewer than `min_split` rows.

    With `windows`, two forests of `scan_trees` classify each slice of each length, `stride` apart,
    and their probabilities replace the features. With `image_width`, the features are the rows of
    an image one after another, and windows are squares.

    Example:
        SELECT fit_deep_forest_classifier([open], close > open, trees := 6).layers FROM daily
    """
    def __init__(self, trees: int = 1000, forests: int = 4, max_layers: int = 10, folds: int = 3, max_depth: int | None = None, min_split: int = 10, windows: Sequence[int] | np.ndarray | pl.Series = (), image_width: int | None = None, stride: int = 1, scan_trees: int = 30, seed: int = 0) -> None: ...

class DeepForestRegressor(_DeepForestRegressor):
    """As `fit_deep_forest_classifier`, for numbers. `validation_score` is an R².

    Example:
        SELECT fit_deep_forest_regressor([open], close, trees := 6).validation_score FROM daily
    """
    def __init__(self, trees: int = 1000, forests: int = 4, max_layers: int = 10, folds: int = 3, max_depth: int | None = None, min_split: int = 10, windows: Sequence[int] | np.ndarray | pl.Series = (), image_width: int | None = None, stride: int = 1, scan_trees: int = 30, seed: int = 0) -> None: ...

class DirichletMixture(_DirichletMixture):
    """Up to `k` Gaussians under a Dirichlet process, which leaves needless ones almost no weight.

    A higher `concentration` favours more; by default it is 1 / `k`. The fit is variational, with
    the priors of scikit-learn's `BayesianGaussianMixture`, and raises a `lower_bound` on the log
    evidence. Clusters are numbered from the heaviest. With many rows, needless ones fade slowly, so
    raise `iterations`. Other options are as in `fit_gaussian_mixture`.

    Example:
        SELECT describe_model(fit_dirichlet_mixture(struct_pack(open, close), k := 5))
        FROM daily WHERE sym = 'KO'
    """
    def __init__(self, k: int = 10, iterations: int = 1000, restarts: int = 3, start: Literal['kmeans', 'random'] | Sequence[Sequence[float] | np.ndarray | pl.Series] | np.ndarray | pl.Series = 'kmeans', tolerance: float = 1e-06, seed: int = 0, concentration: float | None = None, floor: float = 1e-09) -> None: ...

class DocumentClusters(_DocumentClusters):
    """`k` clusters of texts by the cosine of their TF-IDF vectors, for `predict` and `top_terms`.

    The options of the terms and their weights are those of `fit_tfidf`. It keeps the best of
    `restarts` runs from k-means++ starts. Each stops after `iterations` rounds, or when no centre
    moves by a cosine distance above `tolerance`. `inertia` sums those distances from the documents
    to their centres. The largest cluster is 0, and a document with no known term is in none.

    Example:
        SELECT describe_model(fit_document_clusters(sym || ' ' || dayname(date), k := 5)) FROM daily
    """
    def __init__(self, lowercase: bool = True, strip_accents: bool = False, min_length: int = 1, stop_words: Sequence[str] | np.ndarray | pl.Series = (), ngrams: int = 1, min_count: int = 1, min_df: int = 1, max_df: float = 1.0, min_g2: float = 0.0, max_terms: int | None = None, tf: Literal['count', 'log', 'binary'] = 'count', idf: Literal['smooth', 'plus_one', 'plain', 'none'] = 'smooth', k: int = 8, iterations: int = 100, restarts: int = 3, tolerance: float = 0.0001, seed: int = 0) -> None: ...

class ETS(_ETS):
    """Exponential smoothing of a level, a trend and a season, by maximum likelihood.

    `trend`, `damped`, `season` and `errors` are chosen by AICc where they are NULL. A season
    needs a `period` and two cycles of data, and has errors of its own kind. Multiplicative ones
    need positive values. The weights are those of statsmodels' `ETSModel`, and the initial states
    are estimated. A NULL inside moves the states on without an update.

    Example:
        SELECT sym, forecast(fit_ets(close, trend := true ORDER BY date), 5) FROM daily GROUP BY sym
    """
    def __init__(self, trend: bool | None = None, damped: bool | None = None, season: Literal['none', 'additive', 'multiplicative'] | None = None, period: int | None = None, errors: Literal['additive', 'multiplicative'] | None = None) -> None: ...

class ElasticNet(_ElasticNet):
    """The lasso with a mixed penalty, as in scikit-learn.

    The penalty is `alpha` · (`l1_ratio` · Σ |coefficient| + (1 - `l1_ratio`) · Σ coefficient² / 2).

    Example:
        SELECT fit_elastic_net(struct_pack(open, volume), close, alpha := 0.01).r2 FROM daily
    """
    def __init__(self, alpha: float = 1.0, standardize: bool = True, fit_intercept: bool = True, iterations: int = 10000, tolerance: float = 1e-10, l1_ratio: float = 0.5) -> None: ...

class FmClassifier(_FmClassifier):
    """A factorisation machine that predicts a class, such as a click, by the log loss.

    Its options are those of `fit_fm_regressor`. More than two classes get a machine each.

    Example:
        SELECT fit_fm_classifier(struct_pack(sym, day := dayname(date), volume), close > open,
                                 field_aware := true, rank := 4).cost
        FROM daily
    """
    def __init__(self, rank: int = 8, field_aware: bool = False, categorical: bool = False, alpha: float = 0.05, learning_rate: float = 0.05, iterations: int = 20, seed: int = 0) -> None: ...

class FmRegressor(_FmRegressor):
    """A factorisation machine: a linear model, plus a product of factors for each pair of features.

    It suits texts with many values, such as a user and an item, beside their side features. A
    NULL or an unseen text adds nothing, so a new user is scored by the rest. With `field_aware`, a
    feature has factors for each other feature. With `categorical`, numbers are categories too, as
    ids and `leaf_indices` are. Otherwise they are standardised, and so is the target. It takes
    `iterations` epochs of Adagrad, and `alpha` is the penalty on the weights that each row uses.

    Example:
        SELECT fit_fm_regressor(struct_pack(sym, day := dayname(date), open), close).cost FROM daily
    """
    def __init__(self, rank: int = 8, field_aware: bool = False, categorical: bool = False, alpha: float = 0.05, learning_rate: float = 0.05, iterations: int = 20, seed: int = 0) -> None: ...

class ForestClassifier(_ForestClassifier):
    """A random forest: `fit_bagging_classifier` that tries √p of the p features at each node.

    Example:
        SELECT fit_forest_classifier([open, volume], close > open, trees := 10).oob_score FROM daily
    """
    def __init__(self, algorithm: Literal['cart', 'id3', 'c4.5', 'thaid'] = 'cart', impurity: Literal['gini', 'entropy', 'misclassification'] | None = None, max_depth: int | None = None, max_leaves: int | None = None, min_split: int = 2, min_leaf: int = 1, min_gain: float = 0.0, max_features: Literal['all', 'sqrt', 'third'] | int | float = 'sqrt', bins: int | None = None, seed: int = 0, trees: int = 100, voting: Literal['soft', 'hard'] = 'soft') -> None: ...

class ForestRegressor(_ForestRegressor):
    """A random forest: `fit_bagging_regressor` that tries a third of the features at each node.

    Example:
        SELECT fit_forest_regressor(struct_pack(sym, open), close, trees := 10).oob_score FROM daily
    """
    def __init__(self, algorithm: Literal['cart', 'id3', 'c4.5', 'aid'] = 'cart', impurity: Literal['squared_error', 'absolute_error'] | None = None, max_depth: int | None = None, max_leaves: int | None = None, min_split: int = 2, min_leaf: int = 1, min_gain: float = 0.0, max_features: Literal['all', 'sqrt', 'third'] | int | float = 'third', bins: int | None = None, seed: int = 0, trees: int = 100) -> None: ...

class FuzzyCMeans(_FuzzyCMeans):
    """`k` overlapping clusters. `predict_proba` gives a row's membership of each.

    It minimises the `objective`: each squared distance to a centre, times that membership to the
    power `fuzziness`. A run stops when that falls by less than the share `tolerance`. Other options
    are as in `fit_gaussian_mixture`.

    Example:
        WITH m AS (SELECT fit_fuzzy_cmeans(struct_pack(open, close), k := 3) AS model FROM daily)
        SELECT sym, date, predict_proba(model, d) FROM daily d, m
    """
    def __init__(self, k: int = 2, iterations: int = 200, restarts: int = 3, start: Literal['kmeans', 'random'] | Sequence[Sequence[float] | np.ndarray | pl.Series] | np.ndarray | pl.Series = 'kmeans', tolerance: float = 1e-07, seed: int = 0, fuzziness: float = 2.0) -> None: ...

class GARCH(_GARCH):
    """GARCH(1,1) of returns, by maximum likelihood as in the arch package.

    A return is `mean` plus a normal error e, whose variance h goes on to
    `omega + alpha·e² + beta·h`, with `alpha + beta` at most 1. Returns may be in any unit.
    `forecast` gives the volatility: the standard deviation of one step's return, in that unit.
    Its interval is that of the volatility, which is known at step 1 and simulated after it.

    Example:
        SELECT sym, fit_garch(close / open - 1 ORDER BY date).beta FROM daily GROUP BY sym
    """
    def __init__(self) -> None: ...

class GaussianMixture(_GaussianMixture):
    """`k` Gaussians by EM. `predict` gives a row's likeliest, and `predict_proba` their chances.

    It keeps the best of `restarts` runs. Each stops after `iterations` rounds, or when the
    `log_likelihood` gains less than `tolerance` for each row. `start` is the clusters of k-means,
    or else means that have the covariance of all rows: random rows, or a list. The `mixing` weights
    are fitted, or stay equal or as listed. No variance falls below `floor` times that of all rows,
    not counting the wide gaps between them.

    Example:
        SELECT describe_model(fit_gaussian_mixture([close / open - 1], k := 2)) FROM daily
    """
    def __init__(self, k: int = 2, iterations: int = 200, restarts: int = 3, start: Literal['kmeans', 'random'] | Sequence[Sequence[float] | np.ndarray | pl.Series] | np.ndarray | pl.Series = 'kmeans', tolerance: float = 0.0001, seed: int = 0, mixing: Literal['fitted', 'equal'] | Sequence[float] | np.ndarray | pl.Series = 'fitted', covariance: Literal['full', 'diagonal'] = 'full', floor: float = 1e-09) -> None: ...

class ImplicitAls(_ImplicitAls):
    """Recommends from activity, such as plays or purchases, where there are no ratings.

    Every pair counts: one with activity has target 1 and weight 1 + `confidence` · count, and any
    other has target 0 and weight 1. A pair's counts are summed, so they can be a weight for each
    kind of action. Without them each row counts 1. `alpha` and `cg_steps` are as for 'als' in
    `fit_matrix_factorization`. A score is a preference, mostly from 0 to 1.

    Example:
        SELECT recommend(fit_implicit_als(sym, date, volume / 100, rank := 4), 'KO', k := 3)
        FROM daily WHERE close > open
    """
    def __init__(self, rank: int = 32, seed: int = 0, confidence: float = 1.0, alpha: float = 1.0, iterations: int = 15, cg_steps: int | None = 3) -> None: ...

class ItemItem(_ItemItem):
    """Recommends items like those that a user liked. An item counts as one of its own `k`.

    Each item's ratings are centred, and gaps count as 0. A score is the item's mean plus the
    weighted mean of the user's centred ratings of its `k` most similar items, or NULL if the user
    rated none. A neighbour's cosine, which is its weight, must be above 0.

    Example:
        SELECT describe_model(fit_item_item(date, sym, close / open, k := 5)) FROM daily
    """
    def __init__(self, k: int = 30) -> None: ...

class KMeans(_KMeans):
    """`k` centres that minimise `inertia`, the summed squared distance to the nearest centre.

    It keeps the best of `restarts` runs. Each stops after `iterations` rounds, when the centres'
    squared movement is at most `tolerance` times the features' mean variance, or when at most the
    share `changes` of the rows change cluster. An empty cluster moves to the farthest row.

    `start` names a way to choose the first centres, and clusters are then numbered in the order of
    their centres. Or it lists the centres, which keep their order and make one run.

    Example:
        SELECT fit_kmeans(struct_pack(open, close), k := 3).inertia FROM daily
    """
    def __init__(self, k: int = 8, iterations: int = 300, restarts: int = 10, start: Literal['kmeans++', 'random', 'farthest', 'separated', 'hierarchical'] | Sequence[Sequence[float] | np.ndarray | pl.Series] | np.ndarray | pl.Series = 'kmeans++', tolerance: float = 0.0001, changes: float = 0.0, seed: int = 0) -> None: ...

class KMedians(_KMedians):
    """As `fit_kmeans`, with Manhattan distances and the median of each feature.

    Example:
        SELECT describe_model(fit_kmedians(struct_pack(open, close), k := 3)) FROM daily
    """
    def __init__(self, k: int = 8, iterations: int = 300, restarts: int = 10, start: Literal['kmeans++', 'random', 'farthest', 'separated', 'hierarchical'] | Sequence[Sequence[float] | np.ndarray | pl.Series] | np.ndarray | pl.Series = 'kmeans++', tolerance: float = 0.0001, changes: float = 0.0, seed: int = 0) -> None: ...

class KMedoids(_KMedoids):
    """As `fit_kmeans`, by any `distance`. A centre is the member that is nearest to the others.

    Each round measures all pairs within each cluster. There is no phase of swaps.

    Example:
        SELECT describe_model(fit_kmedoids(struct_pack(open, close), k := 3, metric := 'manhattan'))
        FROM daily WHERE sym = 'KO'
    """
    def __init__(self, k: int = 8, iterations: int = 300, restarts: int = 10, start: Literal['kmeans++', 'random', 'farthest', 'separated', 'hierarchical'] | Sequence[Sequence[float] | np.ndarray | pl.Series] | np.ndarray | pl.Series = 'kmeans++', tolerance: float = 0.0001, changes: float = 0.0, seed: int = 0, metric: Literal['euclidean', 'squared_euclidean', 'cosine', 'correlation', 'spearman', 'manhattan', 'hamming', 'gower', 'minkowski'] = 'euclidean', p: float = 2.0) -> None: ...

class KNNClassifier(_KNNClassifier):
    """The class with the most weight among the `k` nearest rows; of equal ones, the smallest.

    `metric` and `p` are as in `distance`. With `standardize`, features are first given mean 0 and
    variance 1; 'gower' takes their ranges instead. `weights` are equal, 1 / distance (exact
    matches then take all) or, for 'similarity', 1 - distance if that is above 0. The search is
    exact. Among rows at one distance it chooses as if at random, but always alike, whatever order
    they came in.

    Example:
        SELECT predict(fit_knn_classifier([close], sym, k := 9), [100]) FROM daily
    """
    def __init__(self, k: int = 5, metric: Literal['euclidean', 'squared_euclidean', 'cosine', 'correlation', 'spearman', 'manhattan', 'hamming', 'gower', 'minkowski'] = 'euclidean', p: float = 2.0, standardize: bool = True, weights: Literal['uniform', 'distance', 'similarity'] = 'uniform') -> None: ...

class KNNRegressor(_KNNRegressor):
    """The weighted mean of the targets of the `k` nearest rows.

    The options are those of `fit_knn_classifier`.

    Example:
        SELECT predict(fit_knn_regressor([open], close, weights := 'distance'), [100]) FROM daily
    """
    def __init__(self, k: int = 5, metric: Literal['euclidean', 'squared_euclidean', 'cosine', 'correlation', 'spearman', 'manhattan', 'hamming', 'gower', 'minkowski'] = 'euclidean', p: float = 2.0, standardize: bool = True, weights: Literal['uniform', 'distance', 'similarity'] = 'uniform') -> None: ...

class Lasso(_Lasso):
    """Half the mean squared error plus `alpha` · Σ |coefficient|, which gives exact zeros.

    `alpha` is in the target's units, so a target of returns needs one far below 1. `standardize`
    is as for ridge. Coordinate descent stops when no step changes the predictions by more than
    `tolerance` times the target's deviation.

    Example:
        SELECT coefficients(fit_lasso(struct_pack(open, volume), close, alpha := 0.1)) FROM daily
    """
    def __init__(self, alpha: float = 1.0, standardize: bool = True, fit_intercept: bool = True, iterations: int = 10000, tolerance: float = 1e-10) -> None: ...

class Linear(_Linear):
    """Least squares, with standard errors.

    `slope` is the coefficient of the first feature, and `coefficients` gives them all. A feature
    that depends on earlier ones gets the coefficient 0. With a struct of numbers as its features,
    the fit keeps only sums, and so suits a moving frame. So do ridge, lasso and elastic net.

    Example:
        SELECT sym, date, (fit_linear(struct_pack(open), close)
                           OVER (PARTITION BY sym ORDER BY date ROWS 249 PRECEDING)).slope
        FROM daily
    """
    def __init__(self, fit_intercept: bool = True) -> None: ...

class Logistic(_Logistic):
    """Logistic regression. `alpha` is scikit-learn's 1/C, and `l1_ratio` the share of L1 in it.

    Three or more classes share a softmax, or each is told from all the others. `standardize` is as
    for ridge. The optimiser 'auto' is Newton's method up to 128 parameters, and then L-BFGS. The
    descents take `learning_rate` and `batch_size`, which by default is all the rows.
    The features can be a sparse vector, for which 'auto' is L-BFGS.

    Example:
        SELECT sym, coefficients(fit_logistic(struct_pack(volume), close > open, alpha := 0))
        FROM daily GROUP BY sym
    """
    def __init__(self, alpha: float = 1.0, l1_ratio: float = 0.0, standardize: bool = True, fit_intercept: bool = True, multiclass: Literal['softmax', 'one_vs_all'] = 'softmax', optimizer: Literal['auto', 'newton', 'lbfgs', 'descent', 'momentum', 'adagrad', 'adam'] = 'auto', iterations: int = 1000, tolerance: float = 1e-08, learning_rate: float = 0.1, batch_size: int | None = None, momentum: float = 0.9, seed: int = 0) -> None: ...

class LogisticFactorization(_LogisticFactorization):
    """Predicts the chance of a yes, such as a click, as the sigmoid of a factorisation's score.

    A rating is a boolean, or a share from 0 to 1. It minimises the log loss, plus `alpha` / 2
    times the squares of a pair's factors and biases for each rating.

    Example:
        SELECT predict_rating(fit_logistic_factorization(sym, date, close > open), 'KO', max(date))
        FROM daily
    """
    def __init__(self, rank: int = 10, seed: int = 0, biases: bool = True, learning_rate: float = 0.02, shuffle: bool = True, start: Literal['normal', 'uniform'] = 'normal', method: Literal['sgd', 'gradient'] = 'sgd', alpha: float = 0.05, iterations: int = 20, tolerance: float = 0.0) -> None: ...

class MatrixFactorization(_MatrixFactorization):
    """Predicts a rating as the product of `rank` factors of the user and of the item, plus biases.

    It minimises the squared error of the rated pairs, plus `alpha` times the squares of the
    factors and biases. 'als' and 'gradient' count that penalty once, and 'als_wr' and 'sgd' once
    for each rating. Without `alpha`, the ratings are divided by their deviation for the fit, and it
    is 10 for the first two methods and 0.1 for the others.

    ALS solves for each user and each item by `cg_steps` of conjugate gradients, or exactly if that
    is NULL. `learning_rate` and `shuffle` are for 'sgd'. A fit stops after `iterations` (15 for
    ALS, 40 for 'sgd', 100 for 'gradient'), or once one changes the cost by less than the share
    `tolerance`.

    Example:
        SELECT describe_model(fit_matrix_factorization(sym, date, ln(close), rank := 4)) FROM daily
    """
    def __init__(self, rank: int = 10, seed: int = 0, biases: bool = True, learning_rate: float = 0.01, shuffle: bool = True, start: Literal['normal', 'uniform'] = 'normal', method: Literal['als', 'als_wr', 'sgd', 'gradient'] = 'als', alpha: float | None = None, iterations: int | None = None, tolerance: float = 0.0, cg_steps: int | None = 3) -> None: ...

class MeanShift(_MeanShift):
    """As many clusters as the density has modes, which seeds find by moving to the local mean.

    That is of the rows within `bandwidth`, by default the mean distance within which a row has 30%
    of the rows. Each row is a seed, or a sample of `seeds` of them. Of modes within the bandwidth
    of each other, the densest stays.

    Example:
        SELECT fit_mean_shift(struct_pack(open, close)).clusters FROM daily WHERE sym = 'KO'
    """
    def __init__(self, bandwidth: float | None = None, seeds: int = 1000, iterations: int = 300) -> None: ...

class MultinomialMixture(_MultinomialMixture):
    """As `fit_gaussian_mixture`, for rows that count outcomes, such as the words of a text.

    A component's means are the chances of the outcomes, and so are those of a listed `start`.
    `smoothing` is added to each count of each component, and its prior to the `log_likelihood`.

    Example:
        SELECT describe_model(fit_multinomial_mixture([volume % 7, volume % 5, volume % 3]))
        FROM daily WHERE sym = 'KO'
    """
    def __init__(self, k: int = 2, iterations: int = 200, restarts: int = 3, start: Literal['kmeans', 'random'] | Sequence[Sequence[float] | np.ndarray | pl.Series] | np.ndarray | pl.Series = 'kmeans', tolerance: float = 0.0001, seed: int = 0, mixing: Literal['fitted', 'equal'] | Sequence[float] | np.ndarray | pl.Series = 'fitted', smoothing: float = 0.0) -> None: ...

class NaiveBayes(_NaiveBayes):
    """A classifier that takes the features to be independent within each class.

    `kind` says what they are: normal numbers ('gaussian'), counts ('multinomial') or flags that
    are set when above 0 ('bernoulli'). Priors are the classes' shares of the weight. `alpha` is
    added to each count, and the multinomial keeps one more slot for unknown words. Each variance
    grows by `var_smoothing` times that feature's variance over all rows, so units do not matter.
    A class that is constant there also gets √`var_smoothing` times the finest spread of the others.
    The features can be a sparse vector. For one of words, choose 'multinomial' or 'bernoulli'.

    Example:
        SELECT sym, describe_model(fit_naive_bayes(struct_pack(open, volume), close > open))
        FROM daily GROUP BY sym
    """
    def __init__(self, kind: Literal['gaussian', 'multinomial', 'bernoulli'] = 'gaussian', alpha: float = 1.0, var_smoothing: float = 1e-09) -> None: ...

class NearestRows(_NearestRows):
    """Rows for `nearest_rows` to search, each known by its target: an id of any type.

    The options are as in `fit_knn_classifier`. `predict` gives the id of the nearest row.

    Example:
        SELECT sym, predict(fit_nearest_rows([open, close], date), [100, 101])
        FROM daily GROUP BY sym
    """
    def __init__(self, k: int = 5, metric: Literal['euclidean', 'squared_euclidean', 'cosine', 'correlation', 'spearman', 'manhattan', 'hamming', 'gower', 'minkowski'] = 'euclidean', p: float = 2.0, standardize: bool = True) -> None: ...

class NetworkClassifier(_NetworkClassifier):
    """A multilayer network that predicts a class. `layers` has the sizes of the hidden layers.

    The `loss` 'cross_entropy' has a softmax output, and 'log' and 'squared' have a sigmoid for
    each class. `networks` trains several from different starts, and averages them. An iteration is
    an epoch, or a step of L-BFGS. `alpha` is as in scikit-learn's `MLPClassifier`.

    `filters` puts convolutions first, each with its `windows` and max `pooling`. They read the
    features as a series or, with `image_width`, as the lines of an image; one of the `channels`
    follows another. `max_shift` and `flip` move and mirror each row at random while it is learned.

    Example:
        SELECT fit_network_classifier(struct_pack(open, volume), close > open,
                                      layers := [8, 4], iterations := 5).cost
        FROM daily
    """
    def __init__(self, layers: int | Sequence[int] | np.ndarray | pl.Series = (100,), activation: Literal['relu', 'leaky_relu', 'prelu', 'sigmoid', 'tanh'] = 'relu', start: Literal['glorot', 'he', 'uniform'] = 'glorot', alpha: float = 0.0001, l1_ratio: float = 0.0, dropout: float = 0.0, batch_norm: bool = False, networks: int = 1, standardize: bool = True, fit_intercept: bool = True, optimizer: Literal['adam', 'adagrad', 'momentum', 'descent', 'lbfgs'] = 'adam', iterations: int = 200, tolerance: float = 0.001, learning_rate: float = 0.001, batch_size: int | None = 200, momentum: float = 0.9, seed: int = 0, loss: Literal['cross_entropy', 'log', 'squared'] = 'cross_entropy', *, filters: int | Sequence[int] | np.ndarray | pl.Series = (), windows: int | Sequence[int] | np.ndarray | pl.Series = 3, pooling: int | Sequence[int] | np.ndarray | pl.Series = 2, image_width: int | None = None, channels: int = 1, max_shift: int = 0, flip: bool = False, batch_renorm: bool = False) -> None: ...

class NetworkRegressor(_NetworkRegressor):
    """A multilayer network that predicts a number, by least squares.

    Its options are the classifier's. `standardize` also scales the target, and the cost is then in
    those units. The `output` 'sigmoid' suits a target from 0 to 1, which is left as it is.

    Example:
        SELECT fit_network_regressor(struct_pack(open), close, layers := [8], iterations := 5).cost
        FROM daily
    """
    def __init__(self, layers: int | Sequence[int] | np.ndarray | pl.Series = (100,), activation: Literal['relu', 'leaky_relu', 'prelu', 'sigmoid', 'tanh'] = 'relu', start: Literal['glorot', 'he', 'uniform'] = 'glorot', alpha: float = 0.0001, l1_ratio: float = 0.0, dropout: float = 0.0, batch_norm: bool = False, networks: int = 1, standardize: bool = True, fit_intercept: bool = True, optimizer: Literal['adam', 'adagrad', 'momentum', 'descent', 'lbfgs'] = 'adam', iterations: int = 200, tolerance: float = 0.001, learning_rate: float = 0.001, batch_size: int | None = 200, momentum: float = 0.9, seed: int = 0, output: Literal['linear', 'sigmoid'] = 'linear', *, filters: int | Sequence[int] | np.ndarray | pl.Series = (), windows: int | Sequence[int] | np.ndarray | pl.Series = 3, pooling: int | Sequence[int] | np.ndarray | pl.Series = 2, image_width: int | None = None, channels: int = 1, max_shift: int = 0, flip: bool = False, batch_renorm: bool = False) -> None: ...

class OneHot(_OneHot):
    """For `transform`: each feature of text becomes a 0 or a 1 for each of its categories.

    Numbers pass as they are, so cast a number to text to encode it. A NULL, or a text that the fit
    never saw, gives NULL for each category. `drop_first` leaves out each feature's first category.
    Other models take text as it is, and need no encoding.

    Example:
        SELECT transform(model, d)
        FROM daily d, (SELECT fit_one_hot(struct_pack(sym, close)) AS model FROM daily)
    """
    def __init__(self, drop_first: bool = False) -> None: ...

class PCA(_PCA):
    """For `transform`: the first principal `components`, or all. `explained` is their share.

    That is of the variance. `standardize` first scales each feature to a variance of 1, and
    `whiten` scales each output so. A component's largest loading is positive.

    Example:
        SELECT describe_model(fit_pca(struct_pack(open, close, volume), components := 2)) FROM daily
    """
    def __init__(self, components: int | None = None, standardize: bool = False, whiten: bool = False) -> None: ...

class Perceptron(_Perceptron):
    """Rosenblatt's perceptron: each mistaken row is added to the weights, or taken from them.

    Three or more classes are each told from all the others. It stops once ten epochs in a row
    have improved on the best by less than `tolerance`, and it gives no probabilities.

    Example:
        SELECT describe_model(fit_perceptron(struct_pack(open, close), close > open)) FROM daily
    """
    def __init__(self, alpha: float = 0.0, l1_ratio: float = 0.0, standardize: bool = True, fit_intercept: bool = True, iterations: int = 1000, tolerance: float = 0.01, seed: int = 0) -> None: ...

class Plsa(_Plsa):
    """Topics of texts: each document is a mixture of `topics`, and each topic a mixture of terms.

    The options of the terms are those of `fit_tfidf`. EM takes 25 rounds from each of `restarts`
    random starts. The best goes on, until a round raises the log-likelihood by less than the share
    `tolerance`. `top_terms` gives P(term | topic), and `transform` gives P(topic | document) as a
    list. The largest topic is first.

    Example:
        SELECT transform(model, 'KO Monday'), model.log_likelihood
        FROM (SELECT fit_plsa(sym || ' ' || dayname(date), topics := 3) AS model FROM daily)
    """
    def __init__(self, lowercase: bool = True, strip_accents: bool = False, min_length: int = 1, stop_words: Sequence[str] | np.ndarray | pl.Series = (), ngrams: int = 1, min_count: int = 1, min_df: int = 1, max_df: float = 1.0, min_g2: float = 0.0, max_terms: int | None = None, topics: int = 10, iterations: int = 200, restarts: int = 4, tolerance: float = 1e-05, seed: int = 0) -> None: ...

class Ridge(_Ridge):
    """Least squares with the penalty `alpha` · Σ coefficient², as in scikit-learn.

    With `standardize`, the penalty applies to features scaled to unit variance; without it, the
    numbers are scikit-learn's. Coefficients are always in the original units.

    Example:
        SELECT sym, fit_ridge(struct_pack(open, volume), close, alpha := 0.5).r2
        FROM daily GROUP BY sym
    """
    def __init__(self, alpha: float = 1.0, standardize: bool = True, fit_intercept: bool = True) -> None: ...

class Scaler(_Scaler):
    """Scaling of each feature as (x - centre) / scale, for `transform`.

    'zscore' takes the mean and the population's standard deviation, 'minmax' the lowest value and
    the range, and 'centre' the mean and 1. 'signed_minmax' maps the range onto -1 to 1. A constant
    feature gets the scale 1. NULLs are skipped in the fit, and stay NULL.

    Example:
        SELECT describe_model(fit_scaler(struct_pack(close, volume), method := 'minmax')) FROM daily
    """
    def __init__(self, method: Literal['zscore', 'minmax', 'signed_minmax', 'centre'] = 'zscore') -> None: ...

class SphericalKMeans(_SphericalKMeans):
    """As `fit_kmeans`, by the angles between rows. A centre is a mean direction, of length 1.

    A row without a direction, such as one of zeros, counts as NULL.

    Example:
        SELECT describe_model(fit_spherical_kmeans(struct_pack(close, volume), k := 3)) FROM daily
    """
    def __init__(self, k: int = 8, iterations: int = 300, restarts: int = 10, start: Literal['kmeans++', 'random', 'farthest', 'separated', 'hierarchical'] | Sequence[Sequence[float] | np.ndarray | pl.Series] | np.ndarray | pl.Series = 'kmeans++', tolerance: float = 0.0001, changes: float = 0.0, seed: int = 0, metric: Literal['cosine', 'correlation'] = 'cosine') -> None: ...

class SvdPlusPlus(_SvdPlusPlus):
    """SVD++: a factorisation by SGD, in which a user's factors also follow from what they rated.

    Each item has a second vector. Those of a user's n items, summed and divided by √n, are added
    to the user's factors. `alpha` is the penalty for each rating. Without it, the ratings are
    divided by their deviation for the fit, and it is 0.05.

    Example:
        SELECT describe_model(fit_svd_plus_plus(sym, date, ln(close), rank := 4)) FROM daily
    """
    def __init__(self, rank: int = 10, seed: int = 0, biases: bool = True, learning_rate: float = 0.01, shuffle: bool = True, start: Literal['normal', 'uniform'] = 'normal', alpha: float | None = None, iterations: int = 20) -> None: ...

class SymbolicRegressor(_SymbolicRegressor):
    """A formula of the features that fits the target, found by genetic programming.

    `model_formula` gives it as SQL. Formulas of up to `max_length` of the `operations`, features
    and constants evolve on `sample` rows, and the winner is chosen on all. Each is judged with its
    best slope and intercept, and each node must remove the share `parsimony` of the squared error.
    It stops early at a perfect fit.

    Division by 0 gives 1, 'sqrt' and 'log' drop the sign, log 0 is 0, and 'exp' stops at e¹⁰⁰.

    Example:
        SELECT fit_symbolic_regressor(struct_pack(open, volume), close, generations := 5).r2
        FROM daily
    """
    def __init__(self, population: int = 1000, generations: int = 40, operations: Sequence[Literal['add', 'sub', 'mul', 'div', 'min', 'max', 'abs', 'sqrt', 'log', 'exp', 'sin', 'cos']] | np.ndarray | pl.Series = ('add', 'sub', 'mul', 'div'), max_length: int = 31, parsimony: float = 0.005, sample: int = 2048, seed: int = 0) -> None: ...

class Tfidf(_Tfidf):
    """A vocabulary of words and n-grams, by which `transform` turns a text into a sparse vector.

    It takes texts, which it cuts as `tokens` does, or lists of tokens or ids. A term is a run of up
    to `ngrams` words. It is kept if it occurs `min_count` times, in at least `min_df` documents and
    in at most the share `max_df`, and is among the `max_terms` commonest. An n-gram also needs a
    log-likelihood ratio (Dunning's G²) of `min_g2`.

    A weight is `tf` (the count, 1 + its log, or 1) times `idf`: ln(N / df) if 'plain', 1 more if
    'plus_one', and that with one more document of all terms if 'smooth'. Each vector is divided by
    its Lp `norm`. With `log_length`, a weight w becomes log(1 + w) to the base p once that norm has
    been taken.

    Example:
        SELECT transform(model, 'KO on a Monday')
        FROM (SELECT fit_tfidf(sym || ' ' || dayname(date), ngrams := 2) AS model FROM daily)
    """
    def __init__(self, lowercase: bool = True, strip_accents: bool = False, min_length: int = 1, stop_words: Sequence[str] | np.ndarray | pl.Series = (), ngrams: int = 1, min_count: int = 1, min_df: int = 1, max_df: float = 1.0, min_g2: float = 0.0, max_terms: int | None = None, tf: Literal['count', 'log', 'binary'] = 'count', idf: Literal['smooth', 'plus_one', 'plain', 'none'] = 'smooth', norm: float | None = 2.0, log_length: bool = False) -> None: ...

class TreeClassifier(_TreeClassifier):
    """A decision tree of classes, by CART, ID3, C4.5 or THAID. It takes text and NULLs.

    `impurity` overrides the algorithm's own. A split must gain more than `min_gain`, and is sought
    among `max_features` features: a count, a share or a rule. With `max_leaves`, the best splits
    come first. `ccp_alpha` prunes by cost-complexity, and 'cv' chooses it by `folds` folds.
    `pessimistic_z` prunes by the upper Wilson bound of each node's error.

    Example:
        SELECT describe_model(fit_tree_classifier(struct_pack(close, volume), sym, max_depth := 2))
        FROM daily
    """
    def __init__(self, algorithm: Literal['cart', 'id3', 'c4.5', 'thaid'] = 'cart', impurity: Literal['gini', 'entropy', 'misclassification'] | None = None, max_depth: int | None = None, max_leaves: int | None = None, min_split: int = 2, min_leaf: int = 1, min_gain: float = 0.0, max_features: Literal['all', 'sqrt', 'third'] | int | float = 'all', bins: int | None = None, seed: int = 0, ccp_alpha: float | Literal['cv'] = 0.0, folds: int = 5, pessimistic_z: float | None = None) -> None: ...

class TreeRegressor(_TreeRegressor):
    """A decision tree of numbers, with the options of `fit_tree_classifier`.

    A leaf gives its mean, or its median if `impurity` is 'absolute_error'.

    Example:
        SELECT sym, fit_tree_regressor(struct_pack(open), close, min_leaf := 20).leaves
        FROM daily GROUP BY sym
    """
    def __init__(self, algorithm: Literal['cart', 'id3', 'c4.5', 'aid'] = 'cart', impurity: Literal['squared_error', 'absolute_error'] | None = None, max_depth: int | None = None, max_leaves: int | None = None, min_split: int = 2, min_leaf: int = 1, min_gain: float = 0.0, max_features: Literal['all', 'sqrt', 'third'] | int | float = 'all', bins: int | None = None, seed: int = 0, ccp_alpha: float | Literal['cv'] = 0.0, folds: int = 5) -> None: ...

class TruncatedSVD(_TruncatedSVD):
    """As `fit_pca`, but the features are not centred.

    Example:
        WITH m AS (SELECT fit_truncated_svd([open, close], components := 1) AS model FROM daily)
        SELECT sym, date, transform(model, [open, close]) FROM daily, m
    """
    def __init__(self, components: int | None = None) -> None: ...

class UserUser(_UserUser):
    """Recommends what the `k` most correlated users liked. A user counts as one of the `k`.

    Each user's ratings are centred, and gaps count as 0. A score is the user's mean plus the
    weighted mean of the centred ratings of those neighbours who rated the item, or NULL if none
    did. A neighbour's correlation, which is its weight, must be above 0.

    Example:
        SELECT describe_model(fit_user_user(sym, date, close / open, k := 5)) FROM daily
    """
    def __init__(self, k: int = 30) -> None: ...

class Word2Vec(_Word2Vec):
    """A vector for each word, such that words in like contexts lie near each other.

    Each row is a sentence: a text, which it cuts as `tokens` does, or a list of tokens or ids.
    'cbow' predicts a word from the sum or the mean (`context`) of those within `reach` of it, and
    'skip_gram' from each of them. The `loss` draws `negatives` words by their counts to the
    `sampling_power`, or follows a Huffman tree. Words that make up more than the share `subsample`
    are thinned out, unless it is 0. `learning_rate` falls evenly to 0 over `iterations` epochs. By
    default it starts at 0.05 for a mean, at the lesser of 0.025 and 0.125 / `reach` for a sum, and
    for skip-gram at 0.25 / `reach`, kept between 0.025 and 0.05.

    The fit learns on one core, and repeats exactly. With `repeatable := false` every core updates
    the same vectors without locks, so no two fits are alike. Two cores gain nothing by it.

    Example:
        SELECT nearest_words(fit_word2vec(movers, dimensions := 16), 'KO', k := 3)
        FROM (SELECT list(sym ORDER BY close / open, sym) AS movers FROM daily GROUP BY date)
    """
    def __init__(self, lowercase: bool = True, strip_accents: bool = False, min_length: int = 1, stop_words: Sequence[str] | np.ndarray | pl.Series = (), dimensions: int = 100, method: Literal['cbow', 'skip_gram'] = 'cbow', loss: Literal['negative_sampling', 'hierarchical_softmax'] = 'negative_sampling', context: Literal['sum', 'mean'] = 'sum', reach: int = 5, negatives: int = 5, sampling_power: float = 0.75, subsample: float = 0.001, min_count: int = 5, iterations: int = 5, learning_rate: float | None = None, repeatable: bool = True, seed: int = 0) -> None: ...

def accuracy(actual: Any, predicted: Any) -> float:
    """The share of rows whose predicted class is the actual one.

    Every metric leaves out rows with a NULL, and is NULL (NaN in Python) where it is undefined.
    Classes can be of any type, and are compared by value.

    Example:
        SELECT sym, accuracy(close > open, volume > 500) FROM daily GROUP BY sym
    """

def agglomerative_clusters(features: Any, id: Any, *, k: int | Sequence[int] | np.ndarray | pl.Series = 2, linkage: Literal['ward', 'single', 'complete', 'average', 'weighted', 'centroid', 'median'] = 'ward', metric: Literal['euclidean', 'squared_euclidean', 'cosine', 'correlation', 'spearman', 'manhattan', 'hamming', 'gower', 'minkowski'] = 'euclidean', p: float = 2.0, squared: bool = True) -> pl.DataFrame:
    """Each row's cluster after the closest are merged until `k` are left, for one `k` or several.

    Each row needs its own id, and one with a NULL is left out. Clusters are numbered in order of
    their first ids. As in scipy, 'ward', 'centroid' and 'median' work on squared distances, unless
    `squared` is false.

    Example:
        SELECT unnest(agglomerative_clusters([open, close], date, k := [2, 5]), recursive := true)
        FROM daily WHERE sym = 'KO'
    """

def agglomerative_merges(features: Any, id: Any, *, linkage: Literal['ward', 'single', 'complete', 'average', 'weighted', 'centroid', 'median'] = 'ward', metric: Literal['euclidean', 'squared_euclidean', 'cosine', 'correlation', 'spearman', 'manhattan', 'hamming', 'gower', 'minkowski'] = 'euclidean', p: float = 2.0, squared: bool = True) -> pl.DataFrame:
    """The merges of `agglomerative_clusters` in turn: nodes `a` and `b` become `node`.

    As in scipy, the rows are the first nodes, in order of their ids. Other nodes have no id.

    Example:
        SELECT unnest(agglomerative_merges([open, close], date, linkage := 'average'))
        FROM daily WHERE sym = 'KO'
    """

def association_rules(basket: Any, item: Any, *, min_support: float = 0.01, min_confidence: float = 0.5, min_lift: float = 0.0, antecedent: Any = None, consequent: Any = None, max_length: int | None = None, max_consequent: int | None = None, max_rows: int = 10000000) -> pl.DataFrame:
    """Rules that baskets with some items (the antecedent) also hold others, by falling lift.

    Support is the share of baskets that hold both sides. Confidence is that share among those with
    the antecedent, and lift is confidence over the consequent's support. `antecedent` and
    `consequent` name items that the side must all hold. `max_length` limits the items of a rule,
    and `max_consequent` those of its consequent. Rows are read as by `frequent_itemsets`.

    Example:
        SELECT unnest(
            association_rules(date, sym, min_support := 0.35, consequent := 'KO'), recursive := true
        ) FROM daily WHERE close > open
    """

def auc(actual: Any, score: Any, *, positive: bool | int | float | str | None = None) -> float:
    """The area under the ROC curve: the chance that a positive row outscores a negative one.

    A tie counts half. The class `positive` is by default true, 1, or the greater of two. In
    Python, a matrix from `predict_proba` gives the mean of each class against the rest.

    Example:
        SELECT sym, auc(close > open, volume) FROM daily GROUP BY sym
    """

def canopies(features: Any, id: Any, *, loose: float, tight: float, metric: Literal['euclidean', 'squared_euclidean', 'cosine', 'correlation', 'spearman', 'manhattan', 'hamming', 'gower', 'minkowski'] = 'euclidean', p: float = 2.0) -> pl.DataFrame:
    """Rough clusters that may overlap: a row for each member of each.

    In order of their ids, a row becomes a centre unless an earlier centre is within `tight`. Its
    canopy is every row within `loose`. Ids are as in `agglomerative_clusters`.

    Example:
        SELECT unnest(canopies([open, close], date, loose := 8, tight := 5), recursive := true)
        FROM daily WHERE sym = 'KO'
    """

def cluster_accuracy(actual: Any, cluster: Any) -> float:
    """The accuracy of naming each cluster for its commonest class.

    Example:
        SELECT cluster_accuracy(sym, round(close / 50)) FROM daily
    """

def confusion_matrix(actual: Any, predicted: Any) -> pl.DataFrame:
    """How many rows have each pair of classes, in order. As in ROLLUP, NULL marks a total.

    Example:
        SELECT unnest(confusion_matrix(close > open, volume > 500), recursive := true) FROM daily
    """

def confusion_table(actual: Any, predicted: Any) -> str:
    """The confusion matrix as text: a row for each actual class, a column for each predicted one.

    Example:
        SELECT confusion_table(close > open, volume > 500) FROM daily
    """

def cross_validate(X: Any, y: Any = None, sample_weight: Any = None, *, model: Any, folds: int = 5, method: Literal['ordered', 'forward', 'shuffled', 'stratified'] = 'ordered', gap: int = 1, score: Literal['r2', 'mse', 'rmse', 'mae', 'accuracy', 'precision_score', 'recall_score', 'f1_score', 'matthews', 'auc', 'log_loss'] | None = None, seed: int = 0, **options: Any) -> pl.DataFrame:
    """A model's score on each of some `folds` of the rows, after a fit on other rows.

    An 'ordered' fold is a run of rows, and learns from those before and after it. A 'forward' one
    learns only from those before. Both leave out `gap` - 1 rows beside the fold. 'shuffled' folds
    are drawn by `seed`, and 'stratified' ones also share out each class; these need no ORDER BY.

    `score` is by default `r2` or `accuracy`. Other options go to the model. It gives a list of
    `fold`, the rows `trained` on and `tested`, and `score`.

    Example:
        SELECT sym, unnest(cross_validate(
            [open], close, model := 'ridge', method := 'forward', score := 'rmse' ORDER BY date
        ), recursive := true) FROM daily GROUP BY sym
    """

def dendrogram(features: Any, id: Any, *, linkage: Literal['ward', 'single', 'complete', 'average', 'weighted', 'centroid', 'median'] = 'ward', metric: Literal['euclidean', 'squared_euclidean', 'cosine', 'correlation', 'spearman', 'manhattan', 'hamming', 'gower', 'minkowski'] = 'euclidean', p: float = 2.0, squared: bool = True, width: int = 50, leaves: int = 50) -> str:
    """The merges of `agglomerative_clusters` as a tree of text, with distance from left to right.

    With more rows than `leaves`, a line stands for a cluster: its first id, and how many more.

    Example:
        SELECT dendrogram([open, close], date, leaves := 10) FROM daily WHERE sym = 'KO'
    """

def distance(a: Any, b: Any, *, metric: Literal['euclidean', 'squared_euclidean', 'cosine', 'correlation', 'spearman', 'manhattan', 'hamming', 'gower', 'minkowski'] = 'euclidean', p: float = 2.0, ranges: Sequence[float] | np.ndarray | pl.Series | None = None) -> float:
    """The distance between two lists, arrays or structs. It is NULL if any value is.

    Structs with the same names are matched by name, and all else by position. 'hamming' counts
    the features that differ, and 'minkowski' has the power `p`. 'cosine', 'correlation' and
    'spearman' are 1 less that similarity. 'gower' is the mean of each gap over its range, which
    `ranges` gives for each number in turn. It and 'hamming' also take fields of text.

    Example:
        SELECT sym, date, distance([open, close], [100, 100], metric := 'manhattan') FROM daily
    """

def f1_score(actual: Any, predicted: Any, *, positive: bool | int | float | str | None = None, average: Literal['binary', 'macro', 'weighted'] = 'binary') -> float:
    """The harmonic mean of precision and recall.

    The options are those of `precision_score`.

    Example:
        SELECT f1_score(sign(close - open), sign(volume - 500), average := 'macro') FROM daily
    """

def frequent_itemsets(basket: Any, item: Any, *, min_support: float = 0.01, max_length: int | None = None, max_rows: int = 10000000) -> pl.DataFrame:
    """The sets of items that at least `min_support` of the baskets hold, commonest first.

    Each row puts an item in a basket, and a repeat adds nothing. A basket whose items are all NULL
    counts as an empty one. A result of more than `max_rows` is refused.

    Example:
        SELECT unnest(frequent_itemsets(date, sym, min_support := 0.4), recursive := true)
        FROM daily WHERE close > open
    """

def google_matrix(source: Any, target: Any, weight: Any = None, *, damping: float = 0.85, restart: Any = None, restart_weights: Sequence[float] | np.ndarray | pl.Series | None = None) -> pl.DataFrame:
    """The chance that the walk of `pagerank` steps from each node to each node, in order.

    Example:
        SELECT unnest(google_matrix(month(date), month(date + 20)), recursive := true) FROM daily
    """

def grid_search(X: Any, y: Any = None, sample_weight: Any = None, *, model: Any, folds: int = 5, method: Literal['ordered', 'forward', 'shuffled', 'stratified'] = 'ordered', gap: int = 1, score: Literal['r2', 'mse', 'rmse', 'mae', 'accuracy', 'precision_score', 'recall_score', 'f1_score', 'matthews', 'auc', 'log_loss'] | None = None, seed: int = 0, **options: Any) -> pl.DataFrame:
    """`cross_validate` for each combination of the model's options that are given as lists.

    It gives a list of those options, the mean `score` of the folds and its standard `deviation`,
    with the best first. A combination that lacks a score on any fold gets NULL, and comes last.
    An option that takes a list, as `layers` does, is varied by a list of lists.

    Example:
        SELECT sym, grid_search(
            [open, volume], close, model := 'ridge', alpha := [0.1, 10, 1000] ORDER BY date
        )[1].alpha FROM daily GROUP BY sym
    """

def huffman_codes(word: Any, count: Any = None) -> pl.DataFrame:
    """The Huffman code of each distinct word, in which the heavier branch takes 1.

    Each row counts once, or `count` times. These are the paths of word2vec's hierarchical softmax.

    Example:
        SELECT unnest(huffman_codes(sym, volume), recursive := true) FROM daily
    """

def inertia(features: Any, cluster: Any, *, part: Literal['within', 'between', 'total'] = 'within') -> float:
    """The summed squared distance of the rows from the means of their clusters.

    'total' measures from the mean of all rows, and 'between' is that less 'within'.

    Example:
        SELECT inertia(struct_pack(open, close), sym) FROM daily
    """

def kmeans_step(features: Any, *, centres: Sequence[Sequence[float] | np.ndarray | pl.Series] | np.ndarray | pl.Series) -> pl.DataFrame:
    """One step of k-means: the count, the sums and the inertia of the rows nearest each centre.

    Those of separate parts of a table add up. The next centres are the sums over the counts.

    Example:
        SELECT unnest(kmeans_step([open, close], centres := [[50, 50], [200, 200]]), max_depth := 2)
        FROM daily
    """

def log_loss(actual: Any, probability: Any, *, positive: bool | int | float | str | None = None) -> float:
    """The mean of -ln of the probability that the actual outcome was given, at most 36 a row.

    `probability` is that of the class `positive`, which is as in `auc`. For more classes, pass true
    and `predict_proba(model, x)[list_position(model_classes(model), y)]`; in Python, the classes
    and the matrix from `predict_proba`.

    Example:
        SELECT log_loss(close > open, predict_proba(model, [volume])[2])
        FROM daily, (SELECT fit_naive_bayes([volume], close > open) AS model FROM daily)
    """

def mae(actual: Any, predicted: Any) -> float:
    """The mean absolute error.

    Example:
        SELECT sym, mae(close, open) FROM daily GROUP BY sym
    """

def matthews(actual: Any, predicted: Any) -> float:
    """Matthews' correlation of the actual and predicted classes, from -1 to 1.

    It is 0 if either never varies, as in scikit-learn.

    Example:
        SELECT sym, matthews(close > open, volume > 500) FROM daily GROUP BY sym
    """

def mse(actual: Any, predicted: Any) -> float:
    """The mean squared error.

    Example:
        SELECT sym, mse(close, open) FROM daily GROUP BY sym
    """

def ngrams(words: Any, *, n: int = 2) -> Any:
    """Each run of `n` tokens, joined by spaces. It takes a list, or a text for `tokens` to cut.

    Example:
        SELECT ngrams('to be or not to be', n := 3), ngrams([7, 8, 9])
    """

def norm(a: Any, *, metric: Literal['euclidean', 'squared_euclidean', 'manhattan', 'hamming', 'minkowski'] = 'euclidean', p: float = 2.0) -> float:
    """The `distance` of a list, an array or a struct of numbers from zero.

    Example:
        SELECT sym, date, norm(struct_pack(open, close), metric := 'minkowski', p := 3) FROM daily
    """

def pagerank(source: Any, target: Any, weight: Any = None, *, damping: float = 0.85, restart: Any = None, restart_weights: Sequence[float] | np.ndarray | pl.Series | None = None, method: Literal['sparse', 'dense', 'direct'] = 'sparse', tolerance: float = 1e-10) -> pl.DataFrame:
    """The PageRank of each node of a directed graph, highest first. The ranks add up to 1.

    A walk follows an edge with the chance `damping`, and picks it by weight. Otherwise, or if no
    edge leaves its node, it restarts: at any node, or at one of those in `restart`. Repeated edges
    add up. A row with a NULL or a weight of 0 is no edge, but its ends are nodes. `sparse` and
    `dense` step until the ranks move by less than `tolerance` in all, and `direct` solves for them.

    Example:
        SELECT unnest(pagerank(best, next_best), recursive := true) FROM (
            SELECT arg_max(sym, close / open) AS best, lead(best) OVER (ORDER BY date) AS next_best
            FROM daily GROUP BY date
        )
    """

def precision_score(actual: Any, predicted: Any, *, positive: bool | int | float | str | None = None, average: Literal['binary', 'macro', 'weighted'] = 'binary') -> float:
    """Of the rows predicted to be of the class `positive`, the share that are.

    That class is true or 1 by default, and must be named if the classes are not flags. With
    `average`, each class is the positive one in turn, and an undefined score counts as 0: 'macro'
    is the plain mean, and 'weighted' weighs by each class's actual rows.

    Example:
        SELECT sym, precision_score(close > open, volume > 500) FROM daily GROUP BY sym
    """

def r2(actual: Any, predicted: Any) -> float:
    """The share of the actual values' variance that the predictions explain: 1 - MSE / variance.

    It is undefined if the actual values never vary.

    Example:
        SELECT sym, r2(close, open) FROM daily GROUP BY sym
    """

def random_normal(id: Any, *, seed: int = 0) -> Any:
    """A standard normal number for each whole number `id`, such as a row's number.

    It depends on `id` and `seed` alone, so a query repeats on any number of threads. Other seeds
    are independent. With x and e from two seeds, r·x + √(1 - r²)·e has the correlation r with x.

    Example:
        SELECT random_normal(i) AS x, 0.8 * x + 0.6 * random_normal(i, seed := 1) AS y
        FROM range(5) AS ids(i)
    """

def random_search(X: Any, y: Any = None, sample_weight: Any = None, *, model: Any, tries: int = 10, folds: int = 5, method: Literal['ordered', 'forward', 'shuffled', 'stratified'] = 'ordered', gap: int = 1, score: Literal['r2', 'mse', 'rmse', 'mae', 'accuracy', 'precision_score', 'recall_score', 'f1_score', 'matthews', 'auc', 'log_loss'] | None = None, seed: int = 0, **options: Any) -> pl.DataFrame:
    """`grid_search` of only so many `tries` among the combinations, which `seed` draws.

    In Python, an option can also be one of SciPy's distributions.

    Example:
        SELECT random_search(
            [open], close, model := 'ridge', method := 'shuffled', tries := 5,
            alpha := [2 ** i FOR i IN range(20)], fit_intercept := [true, false]
        )[1] FROM daily
    """

def recall_score(actual: Any, predicted: Any, *, positive: bool | int | float | str | None = None, average: Literal['binary', 'macro', 'weighted'] = 'binary') -> float:
    """Of the rows of the class `positive`, the share that were predicted to be.

    The options are those of `precision_score`.

    Example:
        SELECT recall_score(sign(close - open), sign(volume - 500), positive := -1) FROM daily
    """

def rmse(actual: Any, predicted: Any) -> float:
    """The square root of the mean squared error.

    Example:
        SELECT sym, rmse(close, open) FROM daily GROUP BY sym
    """

def roc_curve(actual: Any, score: Any, *, positive: bool | int | float | str | None = None) -> pl.DataFrame:
    """The shares of negative and of positive rows that score at least each threshold.

    The thresholds are infinity and then each score, from the highest. `positive` is as in `auc`.

    Example:
        SELECT unnest(roc_curve(close > open, volume), recursive := true) FROM daily
    """

def sequential_patterns(sequence: Any, time: Any, item: Any, *, min_support: float = 0.1, max_length: int | None = None, max_rows: int = 10000000) -> pl.DataFrame:
    """The patterns that at least `min_support` of the sequences follow, commonest first.

    A pattern is a list of steps, and a step is a list of items. A sequence follows it if it has
    each step's items at one time, and each step later than the last, whatever comes between.
    `max_length` limits the items of a pattern. A row with a NULL time or item adds nothing, but
    its sequence counts.

    Example:
        SELECT unnest(
            sequential_patterns(date_trunc('week', date), date, sym, max_length := 2),
            recursive := true
        ) FROM daily WHERE close > 1.01 * open
    """

def series_clusters(key: Any, time: Any, x: Any, *, k: int | Sequence[int] | np.ndarray | pl.Series = 2, linkage: Literal['ward', 'single', 'complete', 'average', 'weighted', 'centroid', 'median'] = 'ward') -> pl.DataFrame:
    """Clusters of keys whose series move together, such as symbols by their returns.

    It is `agglomerative_clusters` at the distance √(2 - 2r), with r from `correlation_matrix`. A
    pair that shares too few times has r = 0, and a key that never varies is left out.

    Example:
        SELECT unnest(series_clusters(sym, date, close / open - 1, k := 5), recursive := true)
        FROM daily
    """

def series_dendrogram(key: Any, time: Any, x: Any, *, linkage: Literal['ward', 'single', 'complete', 'average', 'weighted', 'centroid', 'median'] = 'ward', width: int = 50, leaves: int = 50) -> str:
    """The `dendrogram` of `series_clusters`.

    Example:
        SELECT series_dendrogram(sym, date, close / open - 1) FROM daily
    """

def silhouette(features: Any, cluster: Any, *, metric: Literal['euclidean', 'squared_euclidean', 'cosine', 'correlation', 'spearman', 'manhattan', 'hamming', 'gower', 'minkowski'] = 'euclidean', p: float = 2.0, sample: int | None = None, seed: int = 0) -> float:
    """How much nearer rows are to their own cluster than to the next, from -1 to 1.

    It is the mean of (b - a) / max(a, b), where a is a row's mean distance to the rest of its
    cluster, and b the least such to another. A row alone counts 0. All pairs are measured, or those
    of a `sample` of that many rows.

    Example:
        SELECT silhouette(struct_pack(open, close), sym, sample := 2000) FROM daily
    """

def spectral_clusters(features: Any, id: Any, *, k: int = 2, affinity: Literal['neighbours', 'gaussian'] = 'neighbours', neighbours: int | None = None, gamma: float | None = None, metric: Literal['euclidean', 'squared_euclidean', 'cosine', 'correlation', 'spearman', 'manhattan', 'hamming', 'gower', 'minkowski'] = 'euclidean', p: float = 2.0, normalize: bool = False, seed: int = 0) -> pl.DataFrame:
    """`k` clusters of any shape: k-means on the lowest eigenvectors of the Laplacian D - A.

    The affinity A links each row to its `neighbours` nearest: by default √rows / 2, from 5 to 10.
    Or it is exp(-`gamma` · distance²) for all pairs, by default with 1 over the mean squared
    distance to the last of those neighbours.
    `normalize` divides by the degrees D. Ids are as in `agglomerative_clusters`.

    Example:
        SELECT unnest(spectral_clusters([open, close], date, k := 3), recursive := true)
        FROM daily WHERE sym = 'KO'
    """

def split_rows(rows: Any, strata: Any = None, *, shuffle: bool = False, seed: int = 0, **weights: float) -> dict[str, Any]:
    """The name of each row's part, when the rows are split in proportion to named weights.

    The parts follow each other as they are written, and each ends at the floor of its cumulative
    share. With `shuffle`, `seed` decides which rows each part gets. With `strata`, such as the
    class, the rows of each of its values are split on their own.

    Example:
        SELECT sym, date, split_rows(train := 3, test := 1) OVER (PARTITION BY sym ORDER BY date)
        FROM daily
    """

def tokens(text: Any, *, lowercase: bool = True, strip_accents: bool = False, min_length: int = 1, stop_words: Sequence[str] | np.ndarray | pl.Series = ()) -> Any:
    """The words of a text in any script: runs of letters, digits and _, with their marks.

    Chinese, Hiragana, Thai, Lao, Khmer and Burmese have no spaces, so each letter is a token, and
    n-grams stand in for words. Tokens are in Unicode's form NFKC. `min_length` counts characters.

    Example:
        SELECT tokens('Ça va? Привет, दुनिया! 東京タワー', strip_accents := true)
    """

def walk_forward(X: Any, y: Any = None, sample_weight: Any = None, *, model: Any, train: int | None = None, every: int = 1, gap: int = 1, expanding: bool = False, probability_of: Any = None, **options: Any) -> pl.Series:
    """Each row's prediction by a model that is fitted on earlier rows, anew `every` so many rows.

    `gap` counts the rows until a target is known: a fit at row t learns from the `train` rows up to
    t - `gap`. With `expanding`, or without `train`, it learns from all rows up to there. Rows
    before the first fit get NULL. A row needs no target of its own. Other options go to the model.

    A classifier gives a class, or with `probability_of` the chance of that class.

    Example:
        SELECT sym, date, walk_forward(
            struct_pack(open), close, model := 'ridge', train := 100, every := 21, alpha := 0.5
        ) OVER (PARTITION BY sym ORDER BY date) FROM daily
    """

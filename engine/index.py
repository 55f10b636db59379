"""Each function's module, form and summary, so that a query imports only those that it calls.

Made by `python -m splaydb.api.reference`.
"""

# ruff: noqa: E501
# fmt: off
INDEX = {
    'accuracy': ('ml.metrics.classes', 'unordered', 'The share of rows whose predicted class is the actual one.'),
    'acf': ('series.autocorrelation', 'ordered', "The autocorrelation at each lag from 0 to `lags`, as statsmodels' `acf` defines it."),
    'adf': ('series.dickey_fuller', 'ordered', 'The augmented Dickey-Fuller test, as in statsmodels. A small `pvalue` means stationary.'),
    'auc': ('ml.metrics.probabilities', 'unordered', 'The area under the ROC curve: the chance that a positive row outscores a negative one.'),
    'confusion_matrix': ('ml.metrics.confusion', 'unordered', 'How many rows have each pair of classes, in order. As in ROLLUP, NULL marks a total.'),
    'confusion_table': ('ml.metrics.confusion', 'unordered', 'The confusion matrix as text: a row for each actual class, a column for each predicted one.'),
    'describe_model': ('ml.estimator', 'scalar', "The model's options and what it learned, such as coefficients or a tree, as text."),
    'diff': ('series.changes', 'ordered', "The difference from the previous row, taken `n` times over, as NumPy's `diff` does."),
    'drawdown': ('series.relative', 'formula', 'The fall from the highest value of the frame, as a share of it: 0 at a peak, -0.5 at half.'),
    'ema': ('series.exponential', 'ordered', 'The exponential moving average, which starts at the first value.'),
    'ewm_std': ('series.exponential', 'ordered', 'The standard deviation under the weights of `ema`, corrected for bias as pandas does.'),
    'f1_score': ('ml.metrics.classes', 'unordered', 'The harmonic mean of precision and recall.'),
    'fit_kmeans': ('ml.kmeans', 'unordered', '`k` centres that minimise `inertia`, the summed squared distance to the nearest centre.'),
    'fit_naive_bayes': ('ml.bayes', 'unordered', 'A classifier that takes the features to be independent within each class.'),
    'fit_one_hot': ('ml.transformers', 'unordered', 'For `transform`: each feature of text becomes a 0 or a 1 for each of its categories.'),
    'fit_ridge': ('ml.ridge', 'unordered', 'Least squares with the penalty `alpha` · Σ coefficient², as in scikit-learn.'),
    'fit_scaler': ('ml.transformers', 'unordered', 'Scaling of each feature as (x - centre) / scale, for `transform`.'),
    'forward_fill': ('series.relative', 'formula', 'The latest value that is not NULL. A frame limits how far it is carried.'),
    'log_loss': ('ml.metrics.probabilities', 'unordered', 'The mean of -ln of the probability that the actual outcome was given, at most 36 a row.'),
    'log_returns': ('series.changes', 'ordered', 'The logarithm of x / lag(x, n). It is NULL where the sign changes.'),
    'mae': ('ml.metrics.numbers', 'unordered', 'The mean absolute error.'),
    'matthews': ('ml.metrics.classes', 'unordered', "Matthews' correlation of the actual and predicted classes, from -1 to 1."),
    'model_classes': ('ml.model', 'scalar', 'The classes that a classifier was fitted on, in ascending order.'),
    'mse': ('ml.metrics.numbers', 'unordered', 'The mean squared error.'),
    'ohlc': ('series.bars', 'ordered', 'The first, highest, lowest and last value.'),
    'precision_score': ('ml.metrics.classes', 'unordered', 'Of the rows predicted to be of the class `positive`, the share that are.'),
    'predict': ('ml.model', 'scalar', "The model's prediction for one row: a number, a class or a cluster."),
    'predict_proba': ('ml.model', 'scalar', 'The probability of each class for one row, in the order of `model_classes`.'),
    'r2': ('ml.metrics.numbers', 'unordered', "The share of the actual values' variance that the predictions explain: 1 - MSE / variance."),
    'recall_score': ('ml.metrics.classes', 'unordered', 'Of the rows of the class `positive`, the share that were predicted to be.'),
    'returns': ('series.changes', 'ordered', 'The simple return over `n` rows: x / lag(x, n) - 1.'),
    'rmse': ('ml.metrics.numbers', 'unordered', 'The square root of the mean squared error.'),
    'sparkline': ('series.sparklines', 'ordered', 'The series as text, one of `▁▂▃▄▅▆▇█` per value, from its lowest value to its highest.'),
    'split_rows': ('ml.splits', 'ordered', "The name of each row's part, when the rows are split in proportion to named weights."),
    'transform': ('ml.transformers', 'scalar', "One row's features as a model such as a scaler changes them, in a list."),
    'transformed_names': ('ml.transformers', 'scalar', 'The name of each number that `transform` gives.'),
    'twap': ('series.bars', 'ordered', 'The time-weighted average: each price counts for as long as it stood, until the next.'),
    'vwap': ('series.averages', 'unordered', 'The volume-weighted average price.'),
    'walk_forward': ('ml.walking', 'ordered', "Each row's prediction by a model that is fitted on earlier rows, anew `every` so many rows."),
    'zscore': ('series.relative', 'formula', 'How many sample standard deviations a value lies above the mean of its frame.'),
}

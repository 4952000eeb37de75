"""What each number in the evaluation is called, and what it means."""

from typing import Literal, NamedTuple


class Metric(NamedTuple):
    """A metric's entry in the report. Only a distance gets context from real shots.

    `group` is its name in `evaluate.metrics`.
    """

    group: str
    title: str
    meaning: str
    kind: Literal["distance", "higher is better", "context"] = "distance"


METRICS = {
    "realism_auc": Metric(
        "realism",
        "Realism test, AUC",
        "How well XGBoost tells windows of 8 steps from samples and from shots that neither it nor "
        "the model has seen. 0.5 is chance, and 1 means always.",
        "context",
    ),
    "length_distance": Metric(
        "checks",
        "Lengths",
        "The Kolmogorov-Smirnov distance between the samples' lengths and the shots', from 0 to 1.",
        "context",
    ),
    "rank_correlation_error": Metric(
        "checks",
        "Rank correlation error",
        "The largest difference between samples and shots in the rank correlation of two signals.",
        "context",
    ),
    "roughness_ratio": Metric(
        "checks",
        "Roughness ratio",
        "The size of the samples' second differences over the shots'. It should be near 1.",
        "context",
    ),
    "end_error": Metric(
        "checks",
        "Start and end",
        "How far the samples' mean first or last value lies from the shots'.",
        "context",
    ),
    "impossible_values": Metric(
        "checks",
        "Impossible values",
        "The share of samples that break what holds in every shot: a sign, a floor, the values of "
        "a flag, an angle's range, a running total, or the order of two signals.",
        "context",
    ),
    "new_jumps": Metric(
        "checks",
        "New jumps",
        "The share of samples in which a signal jumps, or falls and rises again, by over twice as "
        "much as in any shot.",
        "context",
    ),
    "label_error": Metric(
        "checks",
        "Label error",
        "The share of samples whose time_until_disrupt is missing, or does not fit their end.",
        "context",
    ),
    "coverage": Metric(
        "unseen",
        "Coverage of the 90% band",
        "The share of unseen shots' values between the samples' 5th and 95th percentile. "
        "It should be near 0.9.",
        "context",
    ),
    "energy_distance": Metric(
        "unseen",
        "Energy distance",
        "Between whole samples and whole unseen shots. It punishes too much and too little spread "
        "alike. A perfect model scores 0 on average, and less by chance.",
    ),
    "roughness_distance": Metric(
        "unseen",
        "Roughness distance",
        "The mean gap between the quantiles of the second differences of samples and unseen shots.",
    ),
    "near_copy_ratio": Metric(
        "unseen",
        "Near-copy ratio",
        "A sample's distance to its nearest training shot, over that of an unseen shot. "
        "It should be near 1; copies score 0.",
        "context",
    ),
    "wasserstein": Metric(
        "wasserstein",
        "Wasserstein-1",
        "How far the pooled values must move, on average, to match the training shots'. "
        "It ignores time.",
    ),
    "joint_wasserstein": Metric(
        "joint_wasserstein",
        "Wasserstein-1, all signals jointly",
        "The same for time points with all their signals, so it also sees wrong combinations. "
        "It is taken on 500 points of each side, and so is above 0 even for copies.",
    ),
    "mmd": Metric(
        "mmd",
        "MMD²",
        "Unbiased squared maximum mean discrepancy of the pooled values, with a Gaussian kernel "
        "whose σ is half their median distance. It can be slightly negative.",
    ),
    "mmd_p_pooled": Metric(
        "mmd",
        "MMD p, pooled values",
        "The paper's test, which permutes single values. Neighbouring values of a shot are not "
        "independent, so it also rejects real shots of the same class.",
        "higher is better",
    ),
    "mmd_p_shots": Metric(
        "mmd",
        "MMD p, whole shots",
        "The valid test, which permutes whole shots. Below 0.05 it says that the samples' values "
        "differ from the shots'. With few shots it has little power.",
        "higher is better",
    ),
    "correlation_error": Metric(
        "correlation_error",
        "Auto- and cross-correlation error",
        "Mean squared difference of the correlations with all signals at all lags, for deviations "
        "from the mean. Lags wrap around the window.",
    ),
    "covariance_difference": Metric(
        "covariance_difference",
        "Covariance difference",
        "Mean absolute difference of a signal's covariances with all signals at lag 0.",
    ),
    "psd_error": Metric(
        "psd_error",
        "Spectrum error",
        "Mean squared difference of the mean Hann periodograms, per cycle per step. "
        "The lowest frequencies dominate it.",
    ),
    "kernel_pca": Metric(
        "kernel_pca",
        "Kernel PCA distance",
        "Sliced Wasserstein-1 between time points in the training shots' two leading cubic-kernel "
        "components, in units of their spread. The deviation is over the 1000 projections.",
    ),
    "fpca_error": Metric(
        "fpca",
        "Functional PCA error",
        "Mean squared error of rebuilding each series from the training shots' five leading "
        "multivariate eigenfunctions.",
    ),
    "fpca_residual_variance": Metric(
        "fpca", "Functional PCA residual variance", "Variance of what that reconstruction leaves."
    ),
    "fpca_training_error": Metric(
        "fpca",
        "Functional PCA error, training shots",
        "The same error for the training shots. Five components rebuild up to six shots exactly.",
        "context",
    ),
    "dtw": Metric(
        "dtw",
        "DTW",
        "Mean over all pairs of the root of the least sum of squares under time warping. "
        "Samples with too little spread score best.",
    ),
    "som_f1_training": Metric(
        "som",
        "SOM F1, training shots",
        "How well a DTW self-organising map of the training series tells which signal each one is.",
        "context",
    ),
    "som_f1": Metric(
        "som",
        "SOM F1, samples",
        "The same map applied to the samples. It should be near the training shots' score.",
        "higher is better",
    ),
    "som_class_f1_training": Metric(
        "som",
        "SOM class F1, training shots",
        "How well a map of all classes' shots recognises this class.",
        "context",
    ),
    "som_class_f1": Metric(
        "som", "SOM class F1, samples", "That map applied to the samples.", "higher is better"
    ),
    "wasserstein_stable": Metric(
        "phases",
        "Wasserstein-1, stable phase",
        "Before the precursor's onset. `published` gives its samples the shots' mean onset time.",
    ),
    "wasserstein_unstable": Metric(
        "phases", "Wasserstein-1, unstable phase", "From the precursor's onset on."
    ),
    "wasserstein_between_phases": Metric(
        "phases",
        "Wasserstein-1 between phases, training shots",
        "Stable against unstable values. The distances within a phase should lie well below it.",
        "context",
    ),
    "wasserstein_between_phases_samples": Metric(
        "phases",
        "Wasserstein-1 between phases, samples",
        "The same for the samples. It should be near the training shots'.",
        "context",
    ),
}

import numpy as np
import pytest

from fusiontool.runtime.ranks import at_rank, median


@pytest.mark.parametrize("distinct", [1, 3, 10_000])
def test_ranks_and_medians_are_numpys(distinct):
    rng = np.random.default_rng(distinct)
    for count in (1, 2, 3, 50, 501):
        values = rng.integers(distinct, size=count).astype("f4")
        assert [at_rank(values, rank) for rank in range(count)] == sorted(values)
        assert median(values) == np.median(values)


def test_nan_ends_the_search():
    assert np.isnan(at_rank(np.full(5, np.nan, "f4"), 2))

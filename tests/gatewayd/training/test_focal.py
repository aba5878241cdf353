import numpy as np
import pytest

from gatewayd.training.focal import FocalObjective

STEP = 1e-4


@pytest.mark.parametrize("outputs", [1, 2, 5])
@pytest.mark.parametrize(("beta", "gamma"), [(0, 2), (0.5, 2), (3, 0), (1, 0.5), (2, 5)])
def test_the_gradient_and_hessian_agree_with_numerical_ones(outputs, beta, gamma):
    rng = np.random.default_rng(0)
    margins = rng.normal(0, 3, (200, outputs))
    objective = FocalObjective(rng.integers(max(outputs, 2), size=200), rng.uniform(0.1, 5, 200), beta, gamma)
    gradient, hessian = objective.derivatives(margins)
    for output, step in enumerate(np.eye(outputs) * STEP):
        before, at, after = (objective.loss(margins + side * step) for side in (-1, 0, 1))
        np.testing.assert_allclose(gradient[:, output], (after - before) / (2 * STEP), atol=1e-6)
        np.testing.assert_allclose(hessian[:, output], (after - 2 * at + before) / STEP**2, atol=1e-4)


def test_the_loss_is_the_papers():
    objective = FocalObjective(np.array([1]), np.array([3.0]), beta=0.5, gamma=2)
    p = 0.8
    assert objective.loss(np.log([[p / (1 - p)]]))[0] == pytest.approx(-3 * np.log(p) - 0.5 * (1 - p) ** 2 * np.log(p))


def test_xgboost_gets_a_positive_hessian_however_far_off_a_row_is():
    gradient, hessian = FocalObjective(np.ones(5, np.intp), np.full(5, 0.01), 5, 2)(np.array([-800.0, -4, 0, 4, 800]))
    assert np.isfinite(gradient).all()
    assert (hessian > 0).all()

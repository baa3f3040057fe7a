from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from sklearn.svm import SVC, LinearSVC

from edgeface.comparison import Comparer
from edgeface.errors import DataError
from edgeface.graphs import store
from edgeface.images.labelled import Picture
from edgeface.recognition import svms
from edgeface.recognition.calibration import SpreadRule, TailRule, fit_classifier
from edgeface.recognition.classifier import margins, outputs
from edgeface.recognition.components.locator import CROPS, locate_graph
from edgeface.recognition.components.model import ComponentModel
from edgeface.recognition.enrolment import shipped_features
from edgeface.recognition.learned.background import SHIPPED_BACKGROUND, Background
from edgeface.recognition.methods import Method
from export.recognition.compiled import batched
from export.recognition.components import model as fitting
from export.recognition.components.projection import Identities, fit_projection


def unit(rows):
    return (rows / np.linalg.norm(rows, axis=-1, keepdims=True)).astype(np.float32)


def rule_for(method, background):
    return replace(shipped_features(method.space), background=background).rule(method.kernel)


def test_divisive_clustering_separates_views():
    rng = np.random.default_rng(0)
    vectors = np.repeat(np.eye(4, 8), 5, axis=0) + rng.normal(0, 0.02, (20, 8))
    views = svms.split_views(unit(vectors))
    assert sorted(view.argmax(axis=1).tolist() for view in views) == [[n] * 5 for n in range(4)]


@pytest.mark.parametrize("count", [1, 4, 30])
def test_identical_pictures_are_one_view(count):
    assert [len(view) for view in svms.split_views(np.ones((count, 8), np.float32))] == [count]


@pytest.mark.parametrize(("own", "others"), [(1, 1000), (5, 1000), (300, 40)])
def test_the_linear_svm_is_scikit_learns(own, others):
    rng = np.random.default_rng(0)
    positives, negatives = unit(rng.normal(0.5, 1, (own, 64))), unit(rng.normal(0.1, 1, (others, 64)))
    svm = LinearSVC(C=svms.PENALTY, class_weight="balanced", dual=False, tol=1e-8)
    svm.fit(np.vstack([positives, negatives]), np.arange(own + others) < own)
    found = svms.fit_pairs([positives, negatives])[:, 0]
    np.testing.assert_allclose(found, np.append(svm.coef_, svm.intercept_), atol=0.02)


def test_reduced_vectors_reproduce_the_polynomial_svm_without_its_support_vectors():
    rng = np.random.default_rng(0)
    positives, negatives, probes = (unit(rng.normal(mean, 1, (60, 12))) for mean in (0.5, 0, 0.2))
    svm = SVC(C=svms.PENALTY, kernel="poly", degree=2, gamma=1, coef0=1, class_weight="balanced")
    svm.fit(np.vstack([positives, negatives]), np.arange(120) < 60)
    machine = svms.fit_machine(positives, negatives, "polynomial")
    assert np.corrcoef(outputs(probes, machine)[:, 0], svm.decision_function(probes))[0, 1] > 0.9999
    assert np.abs(machine.vectors[0] @ svm.support_vectors_.T).max() < 0.99


@pytest.mark.parametrize(
    "method", [Method(), Method("combined"), Method("clustered"), Method("global", "polynomial")], ids=str
)
@pytest.mark.parametrize("enrolled", [1, 6])
def test_strangers_at_the_same_camera_stay_unnamed(method, enrolled):
    rng = np.random.default_rng(0)
    camera, identities = rng.normal(0, 0.5, 200), rng.normal(0, 1, (50, 1, 200))
    pictures = unit(camera + identities + rng.normal(0, 0.8, (50, 20, 200)))
    people = list(pictures[:enrolled, :10])
    fitted = fit_classifier(people, people, rule_for(method, unit(rng.normal(size=(400, 200)))), method)
    for index, own in enumerate(pictures[:enrolled, 10:]):
        assert (margins(own, fitted)[:, index] > 0).mean() >= 0.9
    assert (margins(np.concatenate(pictures[enrolled:]), fitted).max(axis=1) > 0).mean() <= 0.03


def test_thresholds_rise_when_left_out_people_would_be_named():
    rng = np.random.default_rng(0)
    families = np.repeat(rng.normal(0, 1, (4, 1, 200)), 2, axis=0)
    people = list(unit(families + rng.normal(0, 0.5, (8, 1, 200)) + rng.normal(0, 0.4, (8, 10, 200))))
    rule = SpreadRule(unit(rng.normal(size=(400, 200))), "linear")
    guarded = fit_classifier(people, people, rule, Method())
    unguarded = fit_classifier(people, [rows[:0] for rows in people], rule, Method())
    assert guarded.rise > unguarded.rise + 0.05


def test_the_projection_keeps_identity_and_drops_pose_and_camera():
    rng = np.random.default_rng(0)
    persons, sources = np.repeat(np.arange(40), 5), np.arange(40) % 2
    columns = [5 * rng.normal(size=200), rng.normal(size=40)[persons], 5.0 * sources[persons]]
    faces = (np.column_stack(columns) + rng.normal(0, 0.1, (200, 3))).astype(np.float32)
    direction = unit(fit_projection(faces, faces, Identities(persons, sources), 1)[:, 0])
    assert direction[1] > 0.99


@pytest.fixture(scope="module")
def faces(pilots):
    boxes = np.float32([[126, 164, 48, 67], [268, 78, 45, 63], [411, 171, 48, 65]])
    landmarks = Comparer().landmarks(fitting.load_grey(pilots), boxes)
    zeros = np.zeros(3, np.float32)
    picture = Picture(pilots, "pilots.jpg", boxes, zeros, zeros, zeros > 0, landmarks, ("a", "b", ""))
    return fitting.cut_faces([picture] * 30, np.random.default_rng(0))


def test_the_component_model_is_fitted_saved_and_loaded(faces, tmp_path):
    fitted = fitting.fit_model(faces, fitting.Sizes(4, 8, 6, 5, 4, 20), np.random.default_rng(0))
    store.save(fitted, tmp_path / "small.npz")
    loaded = store.load(ComponentModel, tmp_path / "small.npz")
    found = batched(partial(locate_graph, locator=loaded.locator), CROPS)(faces.crops)
    assert np.abs(found - faces.landmarks).mean() < faces.landmarks.std(axis=0).mean() / 3
    assert loaded.spaces["combined"].projection.values.shape == (14 * 4 + 8, 6)
    np.testing.assert_array_equal(*(m.spaces["face"].background.expanded() for m in (loaded, fitted)))


def test_the_component_model_needs_named_and_unnamed_faces(faces):
    nameless = replace(faces, persons=np.full(len(faces.persons), ""))
    with pytest.raises(DataError, match="faces with a person"):
        fitting.fit_model(nameless, fitting.Sizes(), np.random.default_rng(0))


def test_strangers_at_the_camera_of_a_lone_person_stay_unnamed():
    rng, background = np.random.default_rng(0), store.load(Background, SHIPPED_BACKGROUND)
    faces = background.vectors.expanded()
    camera, people = faces[0], faces[1:202]
    views = unit(0.7 * camera + people[:, None] + 0.9 * faces[rng.integers(300, 2000, (201, 20))])
    rule = TailRule(faces[300:], background.offset)
    classifier = fit_classifier([views[0, :15]], [views[0, :15]], rule, Method())
    assert (margins(views[1:].reshape(4000, -1), classifier) > 0).mean() < 0.01
    assert (margins(views[0, 15:], classifier) > 0).all()


def test_a_lone_person_from_many_cameras_needs_no_higher_score():
    faces = store.load(Background, SHIPPED_BACKGROUND).vectors.expanded()
    rule, unrelated = TailRule(faces[300:], 0), np.vstack([faces[6:200], -faces[6:200]])

    def rise_when_alone(variety):
        own = unit(faces[0] + variety * faces[1:6])
        machine = svms.fit_machine(own, rule.negatives, "linear")
        return rule.threshold(machine, own, [], 1) - rule.threshold(machine, own, [unrelated] * 4, 1)

    assert rise_when_alone(4) == pytest.approx(0, abs=0.001)
    assert rise_when_alone(0.5) == pytest.approx(TailRule.ALONE * np.log(5))

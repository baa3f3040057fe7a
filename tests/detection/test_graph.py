"""Each stage's graph against its numpy twin."""

from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from spox import Tensor, argument

from edgeface.detection import (
    boxes,
    candidates,
    exposure,
    features,
    refinement,
    reporting,
    rescoring,
    sampling,
    scan,
    verifier,
)
from edgeface.detection.features import Planes
from edgeface.detection.fitting.mining import moves_between
from edgeface.detection.model import detect
from edgeface.detection.patches import CanvasPatches, RotatedBoxes, UprightPatches
from edgeface.detection.pyramid import NO_LIMIT, Limits
from edgeface.detection.sampling import Picture, float_planes
from edgeface.detection.storage import load_model
from edgeface.detection.tables import Table, affine
from edgeface.detection.terms import floats, pick
from edgeface.detection.windows import Windows
from edgeface.detector import OUTPUTS, POSE_OUTPUTS, SHIPPED_MODEL
from edgeface.errors import ModelError
from edgeface.graphs.compiled import Compiled
from edgeface.graphs.constants import with_subgraphs
from edgeface.graphs.opset import op
from edgeface.images.colour import planes as to_planes
from edgeface.kernels.expansion import Expansion, Kernel
from edgeface.training.export import check, compile_model


def compiled(function, *examples):
    """`function` as a graph of arrays like the examples, returning a list."""
    inputs = {f"in{n}": argument(Tensor(a.dtype, _shape(a))) for n, a in enumerate(examples)}
    results = function(*inputs.values())
    results = results if isinstance(results, tuple | list) else [results]
    graph = Compiled(inputs, {f"out{n}": result for n, result in enumerate(present(results))})
    return lambda *arrays: list(graph(*arrays).values())


def present(values):
    return [value for value in values if value is not None]


def _shape(array):
    if array.ndim == 2 and array.dtype == np.float32:
        return None, array.shape[1]
    return (None, array.shape[1], None, None) if array.ndim == 4 else (None,) * array.ndim


def table(matrix):
    return Table(matrix, candidates.WIDTHS)


def proposed(places):
    rolls = np.arctan2(places.rotations[:, 1:], places.rotations[:, :1])
    return scan.Proposals(*places, rolls, np.zeros_like(rolls))


def some_candidates(places, **fields):
    blank = candidates.unverified(proposed(places))
    return blank._replace(upright=boxes.enclose(*places), heights=places.boxes[:, 3:], **fields)


def updated(before, moves=0, pose=0, weight=1):
    """By the numpy reference, once the graph has agreed."""
    ones = np.ones_like(before.odds)
    found = verifier.Predictions(
        *(ones * np.float32(each) for each in (3, -20, moves + np.zeros(4), pose + np.zeros(12)))
    )
    widths = found._make(field.shape[1] for field in found)
    got = run(
        lambda a, b: candidates.update_graph(table(a), Table(b, widths), weight).matrix,
        np.hstack(before),
        np.hstack(found),
    )
    assert_same(got, [np.hstack(after := candidates.update(before, found, weight))])
    return after


def run(function, *arrays):
    return compiled(function, *arrays)(*arrays)


def assert_same(got, wanted, tolerance=2e-3):
    for first, second in zip(got, present(wanted), strict=True):
        assert_allclose(first, second, atol=tolerance, rtol=1e-4)


@pytest.fixture(scope="module")
def interpolating(format_2):
    """A model that interpolates its patches, and looks twice at doubtful faces."""
    return load_model(format_2 / "detector.onnx")


def in_floats(model):
    """As models were before their filters were rounded."""

    search = model.scan.search
    down = tuple(tuple(map(features.float_layer, layers)) for layers in search.down)
    search = replace(search, down=down, up=tuple(map(features.float_layer, search.up)), log_step=0)
    return replace(model, scan=replace(model.scan, search=search))


@pytest.fixture(scope="module", params=["shipped", "format 2", "in floats", "format 1"])
def model(request, shipped, interpolating, format_1):
    if request.param == "format 1":
        return load_model(format_1 / "detector.npz")
    return {"shipped": shipped, "format 2": interpolating, "in floats": in_floats(interpolating)}[
        request.param
    ]


@pytest.fixture(scope="module")
def searched(model, rgb):
    return model.scan.search.run(Picture(*to_planes(rgb)), Limits(24, NO_LIMIT, len(rgb)))


@pytest.fixture(scope="module")
def survivors(model, searched):
    alive = searched.windows
    for stage in model.scan.stages:
        alive, scores = scan.reject(stage, alive)
    return alive, scores


@pytest.fixture(scope="module")
def proposals(model, searched, survivors):
    return scan.propose(model.scan, searched, *survivors)


@pytest.fixture(scope="module")
def patches(model, searched, proposals):
    return model.verifier.patches.cut(searched.planes, proposals.places)


def mirrored(patches):
    return Planes(*(plane[..., ::-1] for plane in present(patches)))


@pytest.fixture(scope="module")
def search_graph(model):
    def graph(image, chroma, *limits):
        found = model.scan.search.run_graph(Picture(image, op.optional(chroma)), Limits(*limits))
        nominal = pick(found.windows.anchors, 0, 1, 2, 2)
        return [*found.windows, found.to_picture(nominal, nominal)]

    return compiled(
        graph, np.zeros((1, 1), np.uint8), np.zeros((2, 1, 1), np.uint8), *np.zeros(3, np.float32)
    )


@settings(max_examples=30, deadline=None, derandomize=True, database=None)
@given(st.integers(1, 300), st.integers(1, 300), st.integers(8, 200), st.sampled_from([30, 100, NO_LIMIT]))
@example(1, 1, 24, NO_LIMIT)
@example(256, 256, 40, 128)
@example(203, 210, 9, NO_LIMIT)  # a second pass, for faces that fill it
def test_search(model, search_graph, height, width, min_size, max_size):
    rng, limits = np.random.default_rng(0), Limits(min_size, max_size, min(height, width))
    image, chroma = (rng.integers(256, size=size, dtype=np.uint8) for size in [(height, width), (2, 5, 7)])
    got = search_graph(image, chroma, *(np.array(limit, np.float32) for limit in limits))
    wanted = model.scan.search.run(Picture(image, chroma), limits)
    nominal = wanted.windows.anchors[:, [0, 1, 2, 2]]
    assert_same(got, [*wanted.windows, wanted.to_picture(nominal, nominal)], 0.03)


@pytest.mark.parametrize("min_size", [9, 16, 19.99, 23.7, 44])
def test_the_shipped_search_is_exact_to_the_bit(shipped, rgb, min_size):
    """One tipped byte could make another window the best of a face's, and so move its box."""
    search, planes, limits = shipped.scan.search, to_planes(rgb), (min_size, 9 * min_size, len(rgb))

    def graph(image, chroma):
        return search.run_graph(Picture(image, op.optional(chroma)), Limits(*map(floats, limits))).windows

    inputs = {
        "image": argument(Tensor(np.uint8, (None, None))),
        "chroma": argument(Tensor(np.uint8, (2, None, None))),
    }
    got = Compiled(inputs, {"descriptors": graph(**inputs).descriptors})(*planes)["descriptors"]
    assert_array_equal(got, search.run(Picture(*planes), Limits(*limits)).windows.descriptors)


def test_each_reduced_set_drops_the_same_windows(model, searched):
    alive = searched.windows
    for stage in model.scan.stages:

        def graph(*values, stage=stage):
            passed, scores = scan.reject_graph(stage, Windows(*values))
            return [*passed, scores]

        got = run(graph, *alive)
        alive, scores = scan.reject(stage, alive)
        assert_same(got, [*alive, scores])
    assert 3 <= len(scores) < len(searched.windows.anchors) / 10


def test_proposals(model, searched, survivors):
    unscaled, (alive, scores) = searched._replace(to_picture=lambda boxes, _: boxes), survivors

    def graph(descriptors, anchors, scores):
        return scan.propose_graph(model.scan, unscaled, Windows(descriptors, anchors), scores).matrix

    kept = scan.propose(model.scan, unscaled, alive, scores)
    assert_same(run(graph, *alive, scores), [np.hstack(kept)])
    assert len(kept.scores) < len(scores)


ROLLS = np.radians([0, 50, -80])
PLACES = RotatedBoxes(
    np.float32([[200.3, 150.1, 40, 61.7], [2, 5, 30, 40.2], [600, 99, 70, 90.4]]),
    np.float32([np.cos(ROLLS), np.sin(ROLLS)]).T.copy(),
)


@pytest.mark.parametrize(
    "sampler", [CanvasPatches(42, 1.2), UprightPatches(41, 1.5, 11), UprightPatches(20, 1, 0)]
)
def test_patches_inside_and_past_the_picture(rgb, sampler):
    planes = float_planes(Picture(*to_planes(rgb)))

    def graph(*values):
        return present(sampler.cut_graph(Planes(*values[:2]), Table(values[2], scan.WIDTHS)))

    assert_same(run(graph, *planes, np.hstack(proposed(PLACES))), present(sampler.cut(planes, PLACES)), 0.05)


def lighting(rgb):
    grain = np.random.default_rng(0).normal(20, 6, rgb.shape)
    return {"day": rgb, "dark": rgb // 12, "fog": rgb // 8 + 130, "night": (rgb / 4 + grain).clip(0, 255)}


@pytest.mark.parametrize("light", ["day", "dark", "fog", "night"])
@pytest.mark.parametrize("coloured", [True, False])
def test_sampled_patches_are_exact_to_the_bit_in_any_light(shipped, rgb, light, coloured):
    lit, sampler, rule = (
        lighting(rgb)[light].astype(np.uint8),
        shipped.verifier.patches,
        shipped.scan.search.exposure,
    )
    image, chroma = to_planes(lit)
    image = lit if coloured else image

    def graph(image, chroma, places):
        source = exposure.adjust_graph(rule, sampling.sampler_graph(Picture(image, op.optional(chroma))))
        return list(sampler.cut_graph(source, Table(places, scan.WIDTHS)).planes())

    plain = sampling.sampler(Picture(image, chroma))
    source = exposure.adjust(rule, plain)
    assert_same(run(graph, image, chroma, np.hstack(proposed(PLACES))), sampler.cut(source, PLACES), 0)
    assert (source.flat is plain.flat) == (light != "night")
    assert (source.tones == plain.tones).all() == (light == "day") or light == "night"


def test_the_pose_is_carried_into_the_picture():
    pose = np.tile(np.float32([0.2, -0.1, *[0.5, 0] * 5]), (3, 1))
    got = updated(some_candidates(PLACES), pose=pose).pose
    assert_allclose(got[:, :2], np.degrees(np.column_stack([[0.2] * 3, ROLLS - 0.1])), atol=1e-3)
    assert_allclose(got[:, 2:4], PLACES.boxes[:, :2] + PLACES.boxes[:, 3:] / 2 * PLACES.rotations, atol=1e-3)


def test_a_patch_turns_with_the_face():
    image = np.arange(81, dtype=np.uint8).reshape(9, 9)
    clockwise = RotatedBoxes(np.float32([[4.5, 4.5, 9, 9]]), np.float32([[0, 1]]))
    patches = UprightPatches(9, 1.0, 0).cut(float_planes(Picture(np.rot90(image, -1))), clockwise)
    assert_allclose(patches.grey[0, 0], image, atol=1e-3)


@pytest.mark.parametrize("kind", ["filters", "pixels"])
def test_descriptors_and_their_mirror_images(model, patches, kind):
    front_end = model.verifier.front_end if kind == "filters" else features.GreyPixels(features.FLAT)
    descriptors = features.describe(front_end, patches)
    got = run(lambda *values: features.describe_graph(front_end, Planes(*values)), *present(patches))
    assert_same(got, [descriptors])
    order = features.mirror_order(front_end, model.verifier.patches.size)
    assert_same([descriptors[:, order]], [features.describe(front_end, mirrored(patches))])


def test_verdicts_with_an_adaptation(model, patches, proposals):
    descriptors = np.vstack(
        [features.describe(model.verifier.front_end, p) for p in (patches, mirrored(patches))]
    )
    scores, half = np.vstack([proposals.scores] * 2), len(proposals.scores)
    site = Expansion(Kernel("rbf", 0.01), descriptors[:2], np.array([[-3.0], [1.0]]), np.zeros(1))
    adapted = replace(model.verifier, sites=(site,))
    predictions = verifier.predict(adapted, descriptors, scores)
    rows = np.vstack([np.hstack(proposals)] * 2)
    got = run(
        lambda a, b: verifier.predict_graph(adapted, a, Table(b, scan.WIDTHS)).matrix, descriptors, rows
    )
    assert_same(got, [np.hstack(predictions)], 0.02)
    assert_same(
        [predictions.odds[:half], predictions.yaw[:half]],
        [predictions.odds[half:], -predictions.yaw[half:]],
        0.02,
    )


def test_a_second_patch_is_averaged_with_the_first():
    first = some_candidates(PLACES, looked=np.float32([[0, 1, 1]]).T, odds=np.float32([[9, 9, -5]]).T)
    second = updated(first._replace(yaw=first.odds), weight=0.5)
    assert_same([second.odds.T, second.yaw.T], [[[3, 5, 1 / 3]], [[-20, -5.5, -12.5]]])
    assert second.looked.all()


def test_the_moves_that_are_learned_correct_a_rolled_box():
    wanted = PLACES.boxes + np.float32([5, -3, 2, -6])
    moves = moves_between(*PLACES, wanted).astype(np.float32)
    assert_same([updated(some_candidates(PLACES), moves).boxes], [wanted])


def test_a_face_on_its_side_has_a_wide_box():
    places = RotatedBoxes(np.float32([[50, 60, 20, 20]]), np.float32([[0, 1]]))
    assert_same([updated(some_candidates(places), np.log([1, 1, 1.5, 2])).upright], [[[50, 60, 40, 30]]])


def test_any_sums_of_a_tables_fields_are_one_node():
    def sums(row, more):
        return [row.boxes[:, ::-1], 2 * row.odds - more + 1]

    rows, more = some_candidates(PLACES, odds=np.float32([[1, 2, 3]]).T), np.float32([[5, 6, 7]]).T
    got = run(lambda a, b: [affine(sums, table(a), b), table(a).rotations], np.hstack(rows), more)
    assert_same(got, [np.hstack(sums(rows, more)), PLACES.rotations], 0)


def test_choice_rescoring_and_report(interpolating, rgb, grey):
    planes, limits, again = (
        float_planes(Picture(*to_planes(rgb))),
        (20, 100, len(grey)),
        rescoring.Rescoring((-3, 5), (0.9, 1)),
    )
    faces, (parts, rules) = (
        detect(interpolating, grey).boxes,
        (interpolating.verifier, interpolating.reporting),
    )
    centred = np.hstack([faces[:, :2] + faces[:, 2:] / 2, faces[:, 2:]])
    extra = [centred[0] + 3, [300, 400, 150, 200], [-40, 9, 30, 40]]  # a double, one too tall, one outside
    places = RotatedBoxes(np.float32([*centred, *extra]), np.tile(np.float32([1, 0]), (6, 1)))
    every = some_candidates(places, odds=np.float32([[1, 9, -4, 0, 9, 9]]).T)

    def graph(image, grey, chroma, every):
        chosen = candidates.choose_graph(table(every), rules.overlap)
        chosen = rescoring.rescore_graph(again, parts, Planes(grey, chroma), chosen)
        return reporting.report_graph(rules, image, chosen, Limits(*map(floats, limits)), floats(0.3))

    chosen = candidates.choose(every, rules.overlap)
    assert chosen.odds[rescoring.doubtful(again, chosen)].tolist() == [[1]]
    chosen = rescoring.rescore(again, parts, planes, chosen)
    found = reporting.report(rules, grey, chosen, Limits(*limits), 0.3)
    assert_same(run(graph, grey, *planes, np.hstack(every)), found, 0.07)
    assert 1 < chosen.odds[3] < 9
    assert_same([found.boxes], [faces[[1, 0]]], 0.07)


@pytest.mark.parametrize("yaws", [(70, 20, -70), (20, 20, 20)])
def test_sure_faces_are_judged_again_only_if_they_are_turned(interpolating, grey, yaws):
    faces, rules = detect(interpolating, grey), (interpolating.rescoring, interpolating.verifier)
    centred = np.hstack([faces.boxes[:, :2] + faces.boxes[:, 2:] / 2, faces.boxes[:, 2:]])
    places, planes = RotatedBoxes(centred, np.tile(np.float32([1, 0]), (3, 1))), float_planes(Picture(grey))
    first = some_candidates(places, odds=np.float32([[9.2, 9.1, 9]]).T, yaw=np.float32([yaws]).T)

    def graph(grey, chroma, first):
        return rescoring.rescore_graph(*rules, Planes(grey, chroma), table(first)).matrix

    after = rescoring.rescore(*rules, planes, first)
    averaged = after.yaw[[after.boxes.tolist().index(box) for box in centred.tolist()], 0]
    assert_allclose(averaged, np.where(np.abs(yaws) > 45, (yaws + 2 * faces.yaw) / 3, yaws), atol=3)
    assert_same(run(graph, *planes, np.hstack(first)), [np.hstack(after)], 0.05)


def test_only_doubtful_turned_or_misplaced_faces_are_refined():
    rule, places = (
        refinement.Refinement((0, 5), 55, 0.2),
        RotatedBoxes(*(np.ones((6, n), np.float32) for n in (4, 2))),
    )
    found = some_candidates(places, odds=np.float32([[9, 3, -1, 9, 9, -1]]).T)
    found.yaw[[3, 5]], found.moves[4, 3] = -70, -0.3
    found.moves[0, 2] = -0.3  # the width's log is near that for every face
    (got,) = run(lambda rows: refinement.uncertain_graph(rule, table(rows)), np.hstack(found))
    assert got.tolist() == refinement.uncertain(rule, found).tolist() == [0, 1, 0, 1, 1, 0]


def test_refining_mends_the_box_of_a_small_face(shipped, rgb, reference):
    """A coarse search places faces of about `min_size` poorly."""
    wanted, always = np.array([face.box for face in reference]), refinement.Refinement((0, 99), 55, 0.2)

    def error(rule):
        found = [
            detect(replace(shipped, rescoring=rule), rgb, size, threshold=0.5).boxes
            for size in range(50, 62, 2)
        ]
        return np.mean([np.abs(boxes[:, None] - wanted).sum(axis=2).min(axis=0) for boxes in found])

    assert error(always) < error(None)
    check(refined := replace(shipped, rescoring=always), compile_model(refined))


@pytest.mark.parametrize("count", [0, 1, 300])
def test_suppression_and_clipping(count):
    rng, image = np.random.default_rng(count), np.zeros((90, 120), np.uint8)
    some, scores = rng.uniform(5, 110, (count, 4)).astype(np.float32), rng.random((count, 1), np.float32)
    rows = some_candidates(RotatedBoxes(some, np.ones((count, 2), np.float32) * [1, 0]), odds=scores)

    def graph(rows, image):
        return [
            boxes.suppress_graph(table(rows).upright, table(rows).odds, 0.3),
            boxes.clip_graph(table(rows), image),
        ]

    kept, corners = run(graph, np.hstack(rows, dtype=np.float32), image)
    assert_array_equal(kept, boxes.suppress(some, scores, 0.3))
    assert_same([clipped := boxes.from_corners(corners)], [boxes.from_corners(boxes.clip(some, image))], 0.07)
    assert (clipped[:, :2] + clipped[:, 2:] <= (120, 90)).all()


def test_the_shipped_file_is_what_its_parameters_compile_to(shipped, grey):
    check(shipped, SHIPPED_MODEL.read_bytes())
    session = onnxruntime.InferenceSession(compile_model(shipped))
    assert_same(session.run(None, {"image": grey}), detect(shipped, grey), 0.1)


def test_a_model_of_every_kind_exports(model):
    check(model, compile_model(model))


def test_export_notices_a_graph_that_differs(shipped):
    correction = replace(shipped.verifier.correction, bias=shipped.verifier.correction.bias + 0.05)
    other = replace(shipped, verifier=replace(shipped.verifier, correction=correction))
    with pytest.raises(ModelError, match="disagree"):
        check(other, SHIPPED_MODEL.read_bytes())


def test_the_fused_machine_decides_every_face(shipped, grey):
    """With its evidence for "no face" raised, nothing is reported, whatever the scan says."""
    machine = shipped.verifier.machine
    raised = tuple(replace(svms, bias=svms.bias + 10 * (np.arange(11) == 10)) for svms in machine.classifiers)
    vetoed = replace(
        shipped, verifier=replace(shipped.verifier, machine=replace(machine, classifiers=raised))
    )
    assert len(machine.projections) == 10
    assert len(detect(shipped, grey).boxes) == 3
    assert len(onnxruntime.InferenceSession(compile_model(vetoed)).run(None, {"image": grey})[0]) == 0


def test_the_shipped_file_is_small_and_standard():
    model = onnx.load(SHIPPED_MODEL)
    assert SHIPPED_MODEL.stat().st_size < 2_000_000
    assert [(opset.domain, opset.version) for opset in model.opset_import] == [("", 18)]
    assert [output.name for output in model.graph.output] == [*OUTPUTS, *POSE_OUTPUTS]
    onnx.checker.check_model(model)


def test_a_model_that_looks_twice_holds_the_verifier_once(interpolating, shipped):
    for model, dtype in (interpolating, np.float16), (shipped, np.int8):
        filters = model.verifier.front_end.layers[-1].filters
        assert compile_model(model).count(filters.astype(dtype).tobytes()) == 1


def test_filters_in_a_loop_or_a_branch_are_named_after_their_stage(interpolating):
    nodes = with_subgraphs(onnx.load_from_string(compile_model(interpolating)).graph.node)
    stages = {node.name.partition("/")[0] for node in nodes if node.op_type == "Conv"}
    assert stages == {"scan_filters", "verifier_filters", "rescoring"}

"""The search and the verdicts, with a stand-in for SAM 2 that segments an image of flat greys perfectly."""

import io
import itertools
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from pathfinder_app.names import Action
from pathfinder_app.review.ledger import Ledger
from pathfinder_app.storage.edits import Edit, Tie
from pathfinder_engine.core.geometry import Grid
from pathfinder_engine.core.proposal import Kind, Proposal
from pathfinder_engine.core.skeletons import Skeletons
from probe_em import picture
from probe_em.dasv.prompts import prompt_points
from probe_em.dasv.verifier import Dasv
from probe_em.hss.frontier import TipSearch, score_needed
from probe_em.hss.pruning import is_anomalous
from probe_em.hss.search import search_at
from probe_em.linkage import LinkageSearch
from probe_em.tracer import Tracer
from probe_em.tree import Ending, Seed, tree_of
from tests.support import BIG, GRID, OFFSET, changed, dataset_of


class ByGrey:
    def __init__(self):
        self.propagations = 0

    def masks_from_points(self, images, points_yx):
        return [
            np.stack([image == image[tuple(it[0])] for it in prompts])
            for image, prompts in zip(images, points_yx, strict=True)
        ]

    def propagate(self, frames, first_masks):
        self.propagations += 1
        return ((frame == np.median(frames[0][first_masks[0]]))[None] for frame in frames[1:])


class Leaking:
    """Floods most of the crop, though not so much that the paper's own check would notice."""

    def masks_from_points(self, images, points_yx):
        return [self.flood(image).repeat(len(prompts), 0) for image, prompts in zip(images, points_yx, strict=True)]

    def propagate(self, frames, first_masks):
        return map(self.flood, frames[1:])

    def flood(self, image):
        return ((image > image.min()) | (np.indices(image.shape)[0] % 4 > 0))[None]


class OneWay(ByGrey):
    """Finds nothing when it follows a candidate back."""

    def propagate(self, frames, first_masks):
        return (mask * (len(frames) > 4) for mask in super().propagate(frames, first_masks))


def planted(folder, config, grid=GRID, order=(0, 1, 2)):
    """An L-shaped axon: 1 and 2 along x, then 3 and, after a gap, 4 along z. Another, 9, runs beside it."""
    labels, image = np.zeros((70, 70, 130), np.uint64), np.full((70, 70, 130), 30, np.uint8)
    labels[4:9, 20:29, 5:50], labels[4:9, 20:29, 50:100] = 1, 2
    labels[9:35, 20:29, 91:100], labels[37:65, 20:29, 91:100] = 3, 4
    image[4:9, 20:29, 5:100] = image[9:65, 20:29, 91:100] = 200
    labels[4:9, 29:38, 5:100], image[4:9, 29:38, 5:100] = 9, 120
    labels[labels > 0] += np.uint64(BIG)
    labels, image = (np.ascontiguousarray(it.transpose(order)) for it in (labels, image))
    return Skeletons(dataset_of(folder, labels, grid, image=image), config.skeletons)


@pytest.fixture(scope="module")
def axon(tmp_path_factory, config):
    return planted(tmp_path_factory.mktemp("axon"), config)


def tracer_of(skeletons, settings, segmenter=None, surveyor=None):
    dataset = skeletons.dataset
    image, labels = dataset.image[0].mapped(lambda grey: (grey - 128.0) / 50), dataset.segmentation[0]
    parts = (
        partial(search_at, labels, dataset.volumes_nm3, settings.search),
        Dasv(segmenter or ByGrey(), image, labels, settings),
    )
    search_from = partial(LinkageSearch, surveyor, *parts) if surveyor else partial(TipSearch, skeletons, *parts)
    return Tracer(skeletons, search_from, settings, "test")


def summary(steps, followed=True):
    links = [link for link in tree_of(steps) if link.followed is followed]
    return [(*(end - BIG for end in link.pair), link.proposal.evidence["method"]) for link in links]


def traced(skeletons, settings, seed=1, segmenter=None, ledger=None, **options):
    return list(tracer_of(skeletons, settings, segmenter).trace(Seed(BIG + seed, **options), ledger or Ledger()))


def decided(ledger, action, a, b):
    pair = (BIG + a, BIG + b)
    subject = Proposal(Kind.MERGE, pair, ((0, 0, 0),) * 2, None, "test")
    ledger.apply(
        Edit(action, "tester", subject, (Tie.of(subject),) * (action is Action.ACCEPT), id=ledger.revision + 1)
    )
    return ledger


def test_a_trace_follows_its_neurite_within_sections_across_them_and_over_a_gap(axon, config):
    steps = traced(axon, config.trace)
    assert summary(steps) == [(1, 2, "PEC"), (2, 3, "ASP"), (3, 4, "ASP")] and steps[-1].ending is Ending.EXHAUSTED
    assert [link.after for link in tree_of(steps)] == [None, BIG + 2, BIG + 3]
    assert tree_of(steps)[-1].proposal.evidence["gap_nm"] == 60 and steps == traced(axon, config.trace)
    for link in tree_of(steps):
        assert tuple(map(axon.dataset.supervoxel_at, link.proposal.points_nm)) == link.pair
    for step in filter(lambda step: step.link, steps):
        colours = {colour for _, colour in Image.open(io.BytesIO(step.picture)).getcolors(10**6)}
        assert {picture.OWN, picture.CANDIDATE} <= colours


@pytest.mark.parametrize(
    ("changes", "reached"),
    [
        ({"axial": {"enabled": False}}, [2]),
        ({"planar": {"enabled": False}}, []),
        ({"axial": {"frames": 3}}, [2, 3]),
        ({"planar": {"prompts": "centre"}}, [2, 3, 4]),
        ({"routing": "per_candidate", "search": {"widest_gap_nm": 0}}, [2, 3]),
    ],
)
def test_each_ablation_loses_what_its_part_finds(axon, config, changes, reached):
    assert [target for _, target, _ in summary(traced(axon, changed(config.trace, **changes)))] == reached


@pytest.mark.parametrize("order", [(0, 1, 2), (1, 2, 0), (2, 0, 1)])
def test_in_an_isotropic_volume_asp_runs_along_the_neurite_whichever_way_it_points(tmp_path, config, order):
    skeletons = planted(tmp_path, config, Grid((24.0,) * 3), order)
    assert (3, 4, "ASP") in summary(traced(skeletons, changed(config.trace, planar={"enabled": False}), seed=3))


def test_a_trace_starts_from_the_whole_neuron_and_respects_rejections(axon, config):
    ledger = decided(decided(Ledger(), Action.ACCEPT, 1, 2), Action.REJECT, 3, 4)
    assert summary(traced(axon, config.trace, ledger=ledger)) == [(2, 3, "ASP")]
    assert summary(traced(axon, config.trace, ledger=decided(ledger, Action.REJECT, 1, 3))) == []


def test_a_neuron_that_a_trace_reaches_comes_along_whole(axon, config):
    steps = traced(axon, config.trace, ledger=decided(Ledger(), Action.ACCEPT, 2, 3))
    assert summary(steps) == [(1, 2, "PEC"), (3, 4, "ASP")] and tree_of(steps)[1].after == BIG + 2


def test_a_rejection_stops_a_running_trace_from_following_that_link(axon, config):
    ledger, steps = Ledger(), []
    for step in tracer_of(axon, config.trace).trace(Seed(BIG + 1), ledger):
        steps.append(step)
        if step.link and step.link.target == BIG + 3:
            decided(ledger, Action.REJECT, 1, 2)
    assert [target for _, target, _ in summary(steps)] == [2, 3]


def test_a_trace_from_one_tip_leaves_the_other_alone(axon, config):
    near_the_gap_nm = tuple(GRID.centre_nm(np.add(OFFSET, (33, 24, 95))))
    assert summary(traced(axon, config.trace, seed=3, point_nm=near_the_gap_nm, one_tip=True)) == [(3, 4, "ASP")]
    assert len(summary(traced(axon, config.trace, seed=3, point_nm=near_the_gap_nm))) == 3


@pytest.mark.parametrize(
    ("limit", "ending"), [({"most_segments": 1}, Ending.SEGMENT_LIMIT), ({"most_seconds": 1e-9}, Ending.TIME_LIMIT)]
)
def test_a_trace_says_which_limit_stopped_it(axon, config, limit, ending):
    steps = traced(axon, changed(config.trace, **limit))
    assert steps[-1].ending is ending and len(summary(steps)) <= 1


def test_guards_stop_leaking_masks(axon, config):
    unguarded = changed(config.trace, guards=False, axial={"precision": 0, "return_share": 0})
    assert 9 in [target for _, target, _ in summary(traced(axon, unguarded, 2, Leaking()))]
    assert summary(traced(axon, config.trace, 2, Leaking())) == []


def test_a_link_that_holds_only_one_way_is_offered_and_not_followed(axon, config):
    steps = traced(axon, config.trace, segmenter=OneWay())
    assert (summary(steps), summary(steps, followed=False)) == ([(1, 2, "PEC")], [(2, 3, "ASP")])


def test_a_bushy_supervoxel_is_pruned_before_it_is_accepted(axon, config):
    steps = traced(axon, changed(config.trace, search={"most_tips": 1}))
    assert summary(steps) == [] and tree_of(steps)[0].proposal.evidence["pruned_tips"] == 2


def test_bushy_supervoxels_are_anomalous_but_small_or_long_ones_are_not(config):
    rng, search = np.random.default_rng(0), config.trace.search
    assert is_anomalous(rng.random((25, 3)) * 2000, search)
    assert not is_anomalous(rng.random((4, 3)) * 300, search)
    assert not is_anomalous(rng.random((25, 3)) * (1000, 1000, 30000), search)


def test_prompts_lie_inside_their_profile_with_probes_towards_the_other():
    own, other = np.zeros((2, 20, 60), bool)
    own[5:15, 5:40], other[5:15, 40:55] = True, True
    points = prompt_points(own, other, 5, np.random.default_rng(0))
    assert points.shape == (5, 4, 2) and own[points[..., 0], points[..., 1]].all()
    assert points[:, 1, 1].max() < 12 and points[:, 2:, 1].min() > 32


def test_one_propagation_serves_all_the_candidates_at_a_tip(tmp_path, config):
    labels = np.zeros((40, 70, 70), np.uint64)
    labels[3:20, 20:32, 20:32], labels[20:24, 20:26, 20:32], labels[20:24, 26:32, 20:32] = BIG + 1, BIG + 2, BIG + 3
    fork = Skeletons(dataset_of(tmp_path, labels, image=np.where(labels, 200, 30).astype(np.uint8)), config.skeletons)

    def cost(routing):
        segmenter = ByGrey()
        settings = changed(config.trace, routing=routing, axial={"return_share": 0}, caution={"score": 0, "size": 0})
        steps = tracer_of(fork, settings, segmenter).trace(
            Seed(BIG + 1, tuple(GRID.centre_nm(OFFSET) + 600), True), Ledger()
        )
        assert {step.link.target - BIG for step in itertools.islice(steps, 2)} == {2, 3}
        return segmenter.propagations

    assert (cost("per_tip"), cost("per_candidate")) == (1, 2)


def test_a_bulky_candidate_or_one_to_the_side_needs_a_higher_score(config):
    def needed(volume_nm3, ahead):
        candidate = SimpleNamespace(volume_nm3=volume_nm3, ahead=ahead)
        return score_needed(SimpleNamespace(bulk_nm3=5e6), candidate, config.trace.caution)

    assert needed(1e7, 1) < needed(1e7, 0) < needed(5e7, 0) < needed(1e12, -1) < 1


class Planted:
    """A surveyor that knows `{(a, b): (probability, faces)}`, all in one tile."""

    def __init__(self, dataset, pairs):
        self.dataset, self.pairs = dataset, pairs | {(b, a): known for (a, b), known in pairs.items()}

    def tiles(self, supervoxel):
        return {self.dataset.box: np.array(self.dataset.anchor_nm(supervoxel))}

    def survey(self, supervoxel, tile):
        own = {BIG + b: known for (a, b), known in self.pairs.items() if BIG + a == supervoxel}
        proposals = [
            Proposal(
                Kind.MERGE,
                (supervoxel, other),
                tuple(map(self.dataset.anchor_nm, (supervoxel, other))),
                probability,
                "",
            )
            for other, (probability, _) in own.items()
            if probability
        ]
        return proposals, {other: faces for other, (_, faces) in own.items()}


@pytest.mark.parametrize(
    ("pairs", "changes", "followed", "doubtful"),
    [
        ({(1, 2): (0.95, 50), (2, 3): (0.8, 50), (3, 4): (0.4, 0), (1, 9): (0.1, 50)}, {}, [2, 3], [4]),
        # 9 looks right in one place, but runs beside 2 with a membrane between them.
        ({(1, 2): (0.95, 50), (1, 9): (0.8, 20), (2, 9): (0, 400)}, {}, [2], []),
        # It is 9's own continuation, 4, that runs beside the neuron; only looking ahead finds that.
        ({(1, 9): (0.8, 20), (9, 4): (0.99, 50), (1, 4): (0, 400)}, {}, [], []),
        ({(1, 9): (0.8, 20), (9, 4): (0.99, 50), (1, 4): (0, 400)}, {"look_ahead": 1}, [9], []),
    ],
)
def test_with_trained_models_a_candidate_is_weighed_by_all_its_contacts(
    axon, config, pairs, changes, followed, doubtful
):
    settings = changed(config.trace, evidence=changes | {"dasv_weight": 0})
    links = tree_of(tracer_of(axon, settings, surveyor=Planted(axon.dataset, pairs)).trace(Seed(BIG + 1), Ledger()))
    assert [[link.target - BIG for link in links if link.followed is it] for it in (True, False)] == [
        followed,
        doubtful,
    ]


def test_dasv_tips_a_balanced_linkage_either_way(axon, config):
    surveyor = Planted(axon.dataset, dict.fromkeys([(2, 3), (2, 9)], (config.trace.evidence.accept_above, 50)))
    surveyor.dataset = SimpleNamespace(
        box=axon.dataset.box, anchor_nm=lambda _: tuple(GRID.centre_nm(np.add(OFFSET, (8, 26, 95))))
    )
    links = tree_of(tracer_of(axon, config.trace, surveyor=surveyor).trace(Seed(BIG + 2), Ledger()))
    assert {(link.target - BIG, link.followed, link.proposal.evidence["confirmed"]) for link in links} == {
        (3, True, "yes"),
        (9, False, "no"),
    }

"""The review server's guard, its refusal of stale changes, and cells that a person adds."""

import uuid

import numpy as np
import pytest
from drawing import single
from reviewing import MISSED

import smearflow
from smearflow.review.app import create_app
from smearflow.review.embeddings import lay_out
from smearflow.review.missed_cells import cut_out
from smearflow.review.session import Session
from smearflow.runtime import access


class Page:
    """Sends what the page's script would."""

    def __init__(self, client, store, sample):
        self.client, self.url = client, f"/api/samples/{store.samples(sample).sample_id[0]}"
        self.state = client.get(self.url).json

    def send(self, kind, **fields):
        action = {"tag": uuid.uuid4().hex, "who": "ann", "kind": kind} | fields
        return self.client.post(f"{self.url}/actions", json=action)

    def label(self, cell, name, seen=None, **fields):
        seen = {cell["id"]: {"x": cell["x"], "y": cell["y"], "value": seen}}
        return self.send("label", **{"cells": {cell["id"]: name}, "seen": seen} | fields)


@pytest.fixture
def client(store, monkeypatch):
    session = Session(smearflow.open_store(store.directory.root))
    monkeypatch.setattr(session, "changed", lambda: None)
    client = create_app(session).test_client()
    client.environ_base["HTTP_AUTHORIZATION"] = f"Bearer {access.secret_of(store.directory)}"
    return client


def test_nothing_is_given_without_the_secret_or_to_another_site(client, store):
    page, stranger = Page(client, store, "cells"), client.application.test_client()
    crop = f"{page.url}/cells/{page.state['cells'][0]['id']}.jpg"
    assert [stranger.get(path).status_code for path in ("/", "/api/samples", crop, "/?token=0")] == [401] * 4
    assert stranger.get(f"/api/samples?token={access.secret_of(store.directory)}").status_code == 200
    assert stranger.get(crop).headers["Cache-Control"] == "no-store"
    wish = {"name": "hairy cell", "counts_as": ""}
    assert stranger.post("/api/classes", json=wish, headers={"Origin": "http://localhost:1"}).status_code == 401
    assert client.get("/api/samples", headers={"Host": "elsewhere.example"}).status_code == 400
    assert store.classes() == {}


def test_bad_requests_are_refused_and_store_nothing(client, store):
    page = Page(client, store, "fields")
    cell, image = page.state["cells"][0], page.state["cells"][0]["image"]
    refused = [
        page.label(cell, "dragon"),
        page.label(cell, "blast", who=" "),
        page.label(cell, "blast", tag="../x"),
        page.send("label", cells={cell["id"]: "blast"}),
        page.send("undo", value="nothing"),
        page.send("sign", base="stale"),
        page.send("comment", value="mine", base="an older one"),
        page.send("add", at={"image": image, "x": -50, "y": 10}),
        page.send("add", at={"image": image, "x": cell["x"], "y": cell["y"]}),
    ]
    assert [answer.status_code for answer in refused] == [400] * len(refused)
    for path in (
        "/sample/none",
        "/api/samples/none",
        f"{page.url}/cells/x",
        f"{page.url}/images/{image}/tiles/0/9/0.jpg",
    ):
        assert client.get(path).status_code == 404
    assert store.history().empty


def test_a_change_is_stored_once_and_never_over_one_that_the_sender_has_not_seen(client, store):
    page = Page(client, store, "cells")
    first, second, third = page.state["cells"][:3]
    for _ in range(2):
        assert page.label(first, "monocyte", tag="sentagain").json == {"stored": True, "conflicts": []}
    store.correct({second["id"]: "blast"}, "bo")
    assert page.label(second, "lymphocyte").json == {"stored": False, "conflicts": [second["id"]]}
    assert page.label(third | {"x": third["x"] + 90}, "blast").json["conflicts"] == [third["id"]]
    assert store.history().value.tolist() == ["monocyte", "blast"]
    assert page.label(second, "lymphocyte", seen="blast").json["stored"]


def test_an_added_cell_counts_is_measured_and_survives_reprocessing(client, store, reprocess):
    page, before = Page(client, store, "fields"), store.samples("fields").n_counted[0]
    image = page.state["images"][0]
    assert image["n"] == 0  # the image in which nothing was found comes first
    assert page.send("add", at={"image": image["id"], "x": MISSED.real + 8, "y": MISSED.imag}).json["stored"]
    (cell,) = [cell for cell in client.get(page.url).json["cells"] if cell["added"]]
    page.label(cell, "blast")
    assert client.get(f"{page.url}/cells/{cell['id']}").json["measurements"]

    def the_cell():
        cells = store.cells("fields")
        (found,) = cells[cells.image_id == image["id"]].itertuples()
        assert (found.label, found.counted) == ("blast", True)
        assert store.corrections().cell_id.tolist() == [found.cell_id]
        return found

    added = the_cell()
    assert added.added and store.samples("fields").n_counted[0] == before + 1
    assert store.corrections().crop[0].startswith(b"\xff\xd8")
    area_um2 = (store.masks(image["id"])[0] == added.cell).sum() / 100
    assert store.features("fields").set_index("cell_id").cell_area_um2[added.cell_id] == pytest.approx(
        area_um2, rel=0.1
    )
    assert store.embeddings("fields").notna().all(axis=None)
    reprocess(store.directory.root, only=["fields"], features="shape")
    assert the_cell().added
    reprocess(store.directory.root, only=["fields"], pixel_size_um=0.101)  # now the segmenter finds it
    assert not the_cell().added


@pytest.mark.slow
def test_an_added_cell_is_among_those_that_train_learns_from(client, store, inline):
    page = Page(client, store, "fields")
    page.send("add", at={"image": page.state["images"][0]["id"], "x": MISSED.real, "y": MISSED.imag})
    cells = smearflow.open_store(store.directory.root).cells().query("counted")
    neutrophils = cells.cell_id[cells.group == "neutrophil"]
    added, blasts = cells.cell_id[cells.added], cells.cell_id[cells.label == "blast"]
    labels = dict.fromkeys(neutrophils, "segmented_neutrophil") | dict.fromkeys([*added, *blasts], "blast")
    store.correct(labels)
    score = inline(smearflow.train, None, store.directory.root)
    assert (len(added), score.figures["cells"], score.figures["found"]) == (1, len(labels), 1)


def test_the_next_sample_is_read_before_it_is_opened(client, monkeypatch):
    prepared = []
    monkeypatch.setattr(Session, "prepare", lambda _, sample_id: prepared.append(sample_id))
    assert client.post("/api/next/prepare?after=").status_code == 204
    assert prepared == [client.get("/api/next").json["sample_id"]]


@pytest.mark.parametrize("label", ["blast", "lymphocyte", "segmented_neutrophil", "monocyte"])
def test_a_cell_that_the_network_does_not_see_is_cut_out_by_colour(label):
    drawn = single(label)
    found, truth = cut_out(drawn.rgb, 185, 175, 10.0), drawn.cell_mask > 0
    assert 2 * (found & truth).sum() / (found.sum() + truth.sum()) > 0.8


def test_the_map_keeps_clusters_apart():
    rng = np.random.default_rng(0)
    cluster = np.arange(90) % 3
    places = lay_out(np.eye(16)[cluster] + rng.normal(0, 0.05, (90, 16)))
    distances = np.linalg.norm(places[:, None] - places, axis=2) + 9 * np.eye(90)
    assert (cluster[distances.argmin(axis=1)] == cluster).all()

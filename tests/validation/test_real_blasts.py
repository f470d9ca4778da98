"""Real healthy cells, with the blasts of one patient at a time."""

import shutil

import pandas as pd
import pytest

pytestmark = pytest.mark.slow


def labelled(data, lab):
    table = pd.read_csv(data / lab / "labels.csv").query("split == 'val'")
    return table.assign(path=[data / lab / path for path in table.path])


@pytest.fixture(scope="module")
def samples(analyze, data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("real")
    barcelona, blasts = labelled(data, "barcelona"), labelled(data, "hopkins").query("label == 'blast'")
    counts = {"neutrophil": 64, "lymphocyte": 31, "monocyte": 6, "eosinophil": 3}
    healthy = [path for name, n in counts.items() for path in barcelona.path[barcelona.label.str.endswith(name)][:n]]
    of_patient = blasts.groupby("sample").path.agg(list)
    mixtures = {
        "like monocytes": healthy + of_patient["Patient_45"][:26],
        "few": healthy + of_patient["Patient_27"][:2],
    }
    for name, paths in mixtures.items():
        (folder / "in" / name).mkdir(parents=True)
        for number, path in enumerate(paths):
            shutil.copy(path, folder / "in" / name / f"{number}{path.suffix}")
    return analyze(folder / "in", folder / "store").samples.set_index("sample")


def test_blasts_that_pass_for_monocytes_are_flagged_and_within_the_bound(samples):
    assert samples.screen["like monocytes"] == "flagged"
    assert samples.blast_bound["like monocytes"] >= 20


def test_two_percent_of_blasts_are_not_cleared(samples):
    assert samples.n_counted["few"] >= 100
    assert samples.n_to_review["few"] >= 1
    assert samples.screen["few"] != "not_flagged"

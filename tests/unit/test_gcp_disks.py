"""Local SSDs and encryption keys, on pools and templates alike."""

import pytest

from tests.samples import checked, problems


@pytest.mark.parametrize(
    ("machine_type", "accepted"),
    [
        ("n1-standard-4", [1, 2, 3, 4, 5, 6, 7, 8, 16, 24]),
        ("n2-standard-8", [1, 2, 4, 8, 16, 24]),
        ("n2-standard-16", [2, 4, 8, 16, 24]),
        ("n2-custom-24-98304", [4, 8, 16, 24]),
        ("n2-highmem-128", [16, 24]),
        ("n2d-standard-64", [4, 8, 16, 24]),
        ("c2-standard-30", [4, 8]),
        ("c2d-highcpu-112", [8]),
        ("m1-ultramem-40", [1, 2, 3, 4, 5]),
        ("m1-ultramem-160", []),
        ("m3-ultramem-32", [4, 8]),
        ("a2-highgpu-2g", [2, 4, 8]),
        ("g2-standard-24", [2]),
        ("g2-standard-32", [1]),
        ("g4-standard-6", []),
        ("g4-standard-384", [32]),
        ("t2d-standard-4", []),
        ("c3-standard-8-lssd", []),
        ("a3-highgpu-8g", []),
    ],
)
def test_each_series_takes_its_own_counts_of_local_ssds(machine_type, accepted):
    templates = {f"t{count}": {"machineType": machine_type, "localSsds": count} for count in range(1, 33)}
    refused = {(f"gcpTemplates.t{count}.localSsds", "local-ssd") for count in range(1, 33) if count not in accepted}
    assert problems(checked(gcpTemplates=templates)[1]) == refused

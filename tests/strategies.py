"""Random clusters, most of them valid."""

from hypothesis import strategies as st

from tests.samples import CERTIFICATE, SSH_KEY, gcp_cluster, nutanix_cluster


def record(**keys):
    return st.fixed_dictionaries({}, optional=keys)


def either(*values):
    return st.sampled_from(values)


NAMES = st.from_regex(r"[a-z]([-a-z0-9]{0,12}[a-z0-9])?", fullmatch=True)
LABEL_KEYS = either("example.com/team", "node-role.kubernetes.io/gpu", "a.node-restriction.kubernetes.io/b")
MIRROR = {"url": "cache.invalid", "mirror": True, "caBundle": CERTIFICATE}
CHARTS = either({"app": {"repoUrl": "oci://charts.invalid", "version": "1.0.0"}})
POOL_KEYS = {
    "rollout": record(
        maxSurge=st.integers(0, 3), maxUnavailable=st.integers(1, 2), drainTimeoutSeconds=st.integers(1, 9999)
    ),
    "labels": st.dictionaries(LABEL_KEYS, either("", "1", "true", "A_b.c"), max_size=3),
    "taints": st.lists(
        st.fixed_dictionaries(
            {"key": NAMES}, optional={"value": either("", "x"), "effect": either("NoExecute", "prefernoschedule")}
        ),
        max_size=2,
    ),
    "gpuTaint": st.booleans(),
    "holdUpgrade": st.booleans(),
    "healthCheck": st.booleans() | record(startupSeconds=st.integers(900, 9999), maxUnhealthy=st.integers(1, 9)),
}
SIZES = record(replicas=st.integers(0, 9)) | st.builds(
    lambda n, keys: {"autoscaling": {"min": n, "max": n + 2}, **keys},
    st.integers(0, 3),
    either({}, {}, {"priority": 5}),
)
CLUSTER_KEYS = {
    "wait": st.booleans(),
    "clusterLabels": either({"env": "prod"}),
    "sshUsers": either([{"name": "ops", "keys": [SSH_KEY]}]),
    "proxy": either({"https": "http://proxy.invalid", "noProxy": [".a.invalid"]}),
    "podCidr": either("172.16.0.0/16", "100.64.0.0/10"),
    "serviceDomain": either("example.internal"),
    "driver": record(source=either("operator", "image", "none")),
}


def pools(*parts):
    one = st.tuples(record(**POOL_KEYS), SIZES, *parts).map(
        lambda dicts: {k: v for each in dicts for k, v in each.items()}
    )
    return st.dictionaries(NAMES, one, max_size=3)


GCP_CLUSTERS = record(
    **CLUSTER_KEYS,
    pools=pools(
        either(
            {},
            {"machineType": "n2-standard-4", "shieldedVm": {"secureBoot": True}},
            {"machineType": "custom-8-32768", "gpu": {"type": "v100", "count": 2}, "localSsds": 2},
            {"gpu": {"type": "l4"}, "sharing": {"timeSlices": 2}},
            {"gpu": {"type": "h100", "count": 8}, "sharing": {"migProfile": "1g.10gb"}},
            {"machineType": "a4-highgpu-8g", "localSsdMount": "/mnt/scratch"},
            {
                "gpu": {"type": "l4"},
                "sharing": {"mps": 2},
                "cloudLabels": {"a": "b"},
                "tags": ["a"],
                "metadata": {"a": "b"},
            },
            {"machineType": "g4-standard-96"},
        ),
        st.fixed_dictionaries(
            {"zones": either(["us-central1-b"], ["us-central1-c", "us-central1-a"])},
            optional={"provisioning": either("spot", "preemptible")},
        ),
    ),
    network=either(
        {"egress": "public-ip"},
        {"subnetCidr": "10.10.0.0/20", "mtu": 1500, "sshFrom": ["10.0.0.0/8"]},
        {"hostProject": "host", "name": "shared", "subnet": "ml", "egress": "existing-nat"},
        {"name": "shared", "subnet": "ml", "egress": "existing-nat"},
        {"name": "shared", "egress": "public-ip", "apiFrom": ["10.0.0.0/8"]},
    ),
    controlPlane=record(replicas=either(1, 3), endpointAccess=either("internal"), zones=either(["us-central1-a"])),
    registries=either([{"url": "gcr.io"}, MIRROR], [MIRROR | {"credentials": "prism"}]),
    addons=record(storage=st.booleans(), charts=CHARTS),
    serviceAccount=either("nodes@acme-ml.iam.gserviceaccount.com"),
).map(lambda changes: gcp_cluster(**changes))

NUTANIX_CLUSTERS = record(
    **CLUSTER_KEYS,
    pools=pools(
        either(
            {}, {"gpu": {"name": "Ampere 40", "count": 2}}, {"gpu": {"deviceId": 8757}, "sharing": {"timeSlices": 3}}
        ),
        record(
            bootType=either("uefi"),
            memoryGib=st.integers(8, 999),
            subnets=either(["0f0e0d0c-0b0a-4908-8706-050403020100", "b"]),
        ),
    ),
    storageContainer=either("a container"),
    registries=either([{"url": "docker.io", "credentials": "prism"}, {"url": "http://gcr.io/a"}], [MIRROR]),
    ntpServers=either(["ntp.invalid"]),
    addons=record(loadBalancer=either({"addresses": ["10.0.1.0/28"]}), charts=CHARTS),
    failureDomains=either({"a": {"prismElement": "pe-2", "subnets": ["b"]}}),
    prism=record(insecure=st.booleans()),
).map(lambda changes: nutanix_cluster(**changes))

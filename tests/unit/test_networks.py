"""Shared VPC, subnets, the MTU and proxies; on Nutanix, failure domains, time servers and load balancers."""

import subprocess

import pytest

from gpufleet.capi.addons import values_of
from gpufleet.nvidia.operator import env_of
from tests.samples import (
    CLUSTERS,
    GCP,
    NUTANIX,
    bodies,
    caren_config,
    checked,
    cluster,
    edit,
    kubeadm_configs,
    nutanix_cluster,
    problems,
    reported,
)

SHARED = {"hostProject": "host-net", "name": "shared", "subnet": "ml", "egress": "existing-nat"}
PROXY = "http://proxy.invalid:3128"
DOMAINS = {name: {"prismElement": f"pe-{name}", "subnets": ["vlan-10"]} for name in "abc"}
IN_DOMAINS = {
    "failureDomains": DOMAINS,
    "machineDefaults": {"prismElement": None, "subnets": None},
    "pools": {"gpu": {"failureDomain": "b"}},
}
ADDRESSES = "addons.loadBalancer.addresses"


def network(**keys):
    return {"network": keys}


def proxy(**keys):
    return {"proxy": {"https": PROXY, **keys}}


def addresses(*ranges):
    return {"addons": {"loadBalancer": {"addresses": list(ranges)}}}


def chart_values(fleet, name):
    return next(values_of(each) for each in bodies(fleet, "HelmChartProxy") if each["spec"]["chartName"] == name)


def cloud_controller(fleet):
    return bodies(fleet, "ConfigMap")[0]["data"]["manifest.yaml"]


@pytest.mark.parametrize("section", CLUSTERS)
@pytest.mark.parametrize(
    ("changes", "path", "rule"),
    [
        ({"proxy": {"noProxy": ["a.invalid"]}}, "proxy.https", "proxy"),
        (proxy(https="proxy.invalid:3128"), "proxy.https", "url"),
        (proxy(https="socks5://proxy.invalid"), "proxy.https", "url"),
        (proxy(https="http://proxy.invalid:99999"), "proxy.https", "url"),
        (proxy(http="http://ops:canary@proxy.invalid"), "proxy.http", "url"),
        (proxy(https='http://a.invalid/$(id)"'), "proxy.https", "url"),
        (proxy(https=f"{PROXY}/proxy.pac"), "proxy.https", "proxy"),
        (proxy(https="http://192.168.0.5:3128"), "podCidr", "cidr"),
        (proxy(noProxy=["a.invalid,b.invalid"]), "proxy.noProxy[0]", "proxy"),
        (proxy(noProxy=["10.*"]), "proxy.noProxy[0]", "proxy"),
        (proxy(noProxy=["{{ a }}"]), "proxy.noProxy[0]", "proxy"),
        (proxy(noProxy=["*"]), "proxy.noProxy[0]", "proxy"),
        (proxy(noProxy=["10.0.0.0/33"]), "proxy.noProxy[0]", "cidr"),
        (proxy(noProxy=[f"h{n}" for n in range(101)]), "proxy.noProxy", "limit"),
    ],
)
def test_mistakes_in_a_proxy(section, changes, path, rule):
    assert reported(section, changes) == {(path, rule)}


@pytest.mark.parametrize(
    ("changes", "path", "rule"),
    [
        (network(**SHARED | {"hostProject": "acme-ml"}), "network.hostProject", "network"),
        (network(**SHARED | {"hostProject": "Host Net"}), "network.hostProject", "project"),
        (network(**SHARED | {"subnet": None}), "network.subnet", "network"),
        (network(**SHARED | {"name": None}), "network.name", "network"),
        (network(**SHARED | {"egress": "new-nat"}), "network.egress", "egress"),
        (network(**SHARED | {"name": "projects/third/global/networks/a"}), "network.name", "network"),
        (network(**SHARED | {"subnet": "regions/europe-west4/subnetworks/ml"}), "network.subnet", "link"),
        (network(**SHARED, sshFrom=["10.0.0.0/8"]), "network.sshFrom", "network"),
        (
            network(**SHARED, apiFrom=["10.0.0.0/8"]) | {"controlPlane": {"endpointAccess": "internal"}},
            "network.apiFrom",
            "network",
        ),
        (network(**SHARED, subnetCidr="10.10.0.0/20"), "network.subnetCidr", "network"),
        (network(subnet="nodes"), "network.subnet", "network"),
        *(
            (network(subnetCidr=cidr), "network.subnetCidr", "cidr")
            for cidr in (
                "10.10.0.0",
                "10.10.0.1/20",
                "10.10.0.0/30",
                "192.168.4.0/24",
                "10.96.0.0/20",
                "169.254.0.0/20",
            )
        ),
        (network(subnetCidr="10.10.0.0/29") | {"pools": {"gpu": {"replicas": 3}}}, "network.subnetCidr", "cidr"),
        (network(mtu=9000), "network.mtu", "range"),
    ],
)
def test_mistakes_on_google_cloud(changes, path, rule):
    assert reported(GCP, changes) == {(path, rule)}


@pytest.mark.parametrize(
    ("changes", "path", "rule"),
    [
        (IN_DOMAINS | {"pools": {"gpu": {"failureDomain": "d"}}}, "pools.gpu.failureDomain", "failure-domain"),
        (IN_DOMAINS | {"pools": {}}, "pools.gpu.failureDomain", "required"),
        (
            IN_DOMAINS | {"pools": {"gpu": {"failureDomain": "a", "subnets": ["b"]}}},
            "pools.gpu.subnets",
            "failure-domain",
        ),
        ({"failureDomains": {"a": {"prismElement": "pe"}}}, "failureDomains.a.subnets", "required"),
        (
            {"failureDomains": {"a": DOMAINS["a"] | {"subnets": ["b", "b"]}}},
            "failureDomains.a.subnets",
            "failure-domain",
        ),
        ({"failureDomains": {"Rack 1": DOMAINS["a"]}}, "failureDomains.Rack 1", "name"),
        ({"failureDomains": dict.fromkeys("abcdef", DOMAINS["a"])}, "failureDomains", "failure-domain"),
        ({"ntpServers": ["ntp://a.invalid"]}, "ntpServers[0]", "ntp"),
        ({"ntpServers": ["a.invalid iburst"]}, "ntpServers[0]", "ntp"),
        ({"ntpServers": [f"h{n}" for n in range(17)]}, "ntpServers", "limit"),
        (addresses(), ADDRESSES, "load-balancer"),
        (addresses("10.0.0.69-10.0.0.60"), f"{ADDRESSES}[0]", "load-balancer"),
        (addresses("10.0.0.60-69"), f"{ADDRESSES}[0]", "load-balancer"),
        (addresses("10.0.0.48/28"), f"{ADDRESSES}[0]", "load-balancer"),
        (addresses("127.0.0.1"), f"{ADDRESSES}[0]", "load-balancer"),
        (addresses("192.168.1.1"), f"{ADDRESSES}[0]", "load-balancer"),
        (addresses("10.0.0.60-10.0.0.69", "10.0.0.69"), f"{ADDRESSES}[1]", "load-balancer"),
        (addresses("10.0.0.64/28") | {"prism": {"url": "10.0.0.70"}}, f"{ADDRESSES}[0]", "load-balancer"),
    ],
)
def test_mistakes_on_nutanix(changes, path, rule):
    assert reported(NUTANIX, changes) == {(path, rule)}


@pytest.mark.parametrize(
    "written",
    [
        SHARED,
        {
            "name": "projects/host-net/global/networks/shared",
            "subnet": "projects/host-net/regions/us-central1/subnetworks/ml",
            "egress": "existing-nat",
        },
    ],
)
def test_the_host_project_reaches_capg_and_the_cloud_controller(written):
    fleet = cluster(GCP, network=written, controlPlane={"endpointAccess": "internal"})
    assert bodies(fleet, "GCPCluster")[0]["spec"]["network"] == {
        "name": "shared",
        "hostProject": "host-net",
        "subnets": [{"name": "ml", "region": "us-central1"}],
    }
    assert 'network-project-id = "host-net"' in cloud_controller(fleet)


def test_a_new_network_gets_its_subnet_and_calico_follows_its_mtu():
    fleet = cluster(GCP, podCidr="10.200.0.0/16", **network(subnetCidr="10.10.0.0/20", mtu=8896))
    rendered = bodies(fleet, "GCPCluster")[0]["spec"]["network"]
    assert (rendered["autoCreateSubnetworks"], rendered["mtu"]) == (False, 8896)
    assert rendered["subnets"] == [{"name": "c", "region": "us-central1", "cidrBlock": "10.10.0.0/20"}]
    assert {each["spec"]["template"]["spec"]["subnet"] for each in bodies(fleet, "GCPMachineTemplate")} == {"c"}
    assert chart_values(fleet, "tigera-operator")["installation"]["calicoNetwork"]["mtu"] == 8876


@pytest.mark.parametrize(
    ("before", "after", "key"),
    [
        ({}, {"mtu": 8896}, "mtu"),
        ({"mtu": 1500}, {}, "mtu"),
        ({}, {"subnetCidr": "10.10.0.0/20"}, "subnetCidr"),
        ({"subnetCidr": "10.10.0.0/20"}, {"subnetCidr": "10.10.0.0/19"}, "subnetCidr"),
        ({"subnetCidr": "10.10.0.0/20"}, {"subnetCidr": "10.10.0.0/20", "subnet": "other"}, "subnet"),
        (SHARED, SHARED | {"hostProject": "other"}, "hostProject"),
    ],
)
def test_what_capg_sets_only_at_creation_cannot_change(before, after, key):
    assert edit(GCP, network(**before), network(**after))[1] == {(f"network.{key}", "immutable")}


def test_on_an_existing_network_the_mtu_is_only_calicos_and_can_change():
    existing = {"name": "shared", "egress": "existing-nat"}
    assert edit(GCP, network(**existing, mtu=8896), network(**existing)) == ({"cni (add-on)": ["update"]}, set())


@pytest.mark.parametrize("section", CLUSTERS)
def test_the_drivers_build_uses_the_https_proxy_for_plain_http_too(section):
    variables = env_of(chart_values(cluster(section, **proxy(noProxy=["::1", "fd00::/8"])), "gpu-operator"), "driver")
    assert variables["http_proxy"] == variables["HTTP_PROXY"] == PROXY


def test_stating_the_default_mtu_is_no_change_of_it():
    assert edit(GCP, {}, network(mtu=1460))[1] == set()


@pytest.mark.parametrize(
    ("section", "local"), [(GCP, {"169.254.169.254", "10.128.0.0/9"}), (NUTANIX, {"10.0.0.50", "prism.invalid"})]
)
def test_the_proxy_reaches_the_drivers_build_beside_the_users_own_variables(section, local):
    own = {"gpuOperator": {"values": {"driver": {"env": [{"name": "A", "value": "b"}]}}}}
    fleet = cluster(section, addons=own, **proxy(http=f"{PROXY}/", noProxy=["*.Corp.invalid"]))
    variables = env_of(chart_values(fleet, "gpu-operator"), "driver")
    assert [variables[name] for name in ("A", "http_proxy", "HTTPS_PROXY")] == ["b", PROXY, PROXY]
    assert local | {"localhost", "192.168.0.0/16", ".svc", ".corp.invalid"} <= set(variables["NO_PROXY"].split(","))
    assert edit(section, {}, proxy())[0].items() >= {"control-plane": ["roll"], "gpu": ["roll"]}.items()


def test_caren_gets_the_proxy_with_the_addresses_that_it_does_not_know():
    assert caren_config(cluster(NUTANIX, **proxy(noProxy=[".a"])))["proxy"] == {
        "https": PROXY,
        "additionalNo": ["10.0.0.50", "prism.invalid", ".a"],
    }


def test_a_proxy_in_a_patch_draws_a_warning_since_the_driver_lacks_it():
    patch = {"kind": "NutanixClusterConfig", "merge": {"spec": {"proxy": {"https": PROXY}}}}
    assert reported(NUTANIX, {"patches": [patch]}, "warning") == {("patches", "proxy")}
    assert reported(NUTANIX, {"patches": [patch], "driver": {"source": "image"}}, "warning") == set()


@pytest.mark.parametrize("line", ["controlPlaneEndpoint: 203.0.113.7:443", "    apiServerEndpoint: 203.0.113.7:443"])
def test_kubeadm_gets_the_proxy_and_bypasses_it_for_the_endpoint(line, tmp_path):
    fleet = cluster(GCP, **proxy())
    config = kubeadm_configs(fleet)[0]

    def moved(text):
        return text.replace("/etc/", f"{tmp_path}/etc/").replace("/run/", f"{tmp_path}/run/")

    for file in [*config["files"], {"path": "/run/kubeadm/kubeadm.yaml", "content": f"a: b\n{line}\n"}]:
        (path := tmp_path / file["path"][1:]).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(moved(file["content"]))
    script = "\n".join(["systemctl() { :; }", *map(moved, config["preKubeadmCommands"]), "env"])
    exported = subprocess.check_output(["/bin/sh", "-ec", script], env={"PATH": "/usr/bin:/bin"}, text=True)
    variables = dict(each.split("=", 1) for each in exported.splitlines())
    assert variables["https_proxy"] == PROXY and variables["NO_PROXY"].endswith(",10.128.0.0/9,203.0.113.7")
    assert PROXY in cloud_controller(fleet)


def test_failure_domains_take_the_place_of_the_prism_element_and_subnets():
    fleet = cluster(
        NUTANIX, **IN_DOMAINS | {"machineDefaults": {}, "pools": {"gpu": {"failureDomain": "b"}, "cpu": {}}}
    )
    domains = {each["metadata"]["name"]: each["spec"] for each in bodies(fleet, "NutanixFailureDomain")}
    assert domains["c-b"]["prismElementCluster"] == {"type": "name", "name": "pe-b"}
    plane = caren_config(fleet)["controlPlane"]["nutanix"]
    cpu, gpu = bodies(fleet, "Cluster")[0]["spec"]["topology"]["workers"]["machineDeployments"]
    assert (plane["failureDomains"], gpu["failureDomain"]) == (list(domains), "c-b") and "failureDomain" not in cpu
    details = [each["variables"]["overrides"][0]["value"]["nutanix"] for each in (gpu, cpu)]
    placed = [each["machineDetails"].keys() & {"cluster", "subnets"} for each in (plane, *details)]
    assert placed == [set(), set(), {"cluster", "subnets"}]


def test_a_domain_that_no_machine_uses_draws_a_warning():
    changes = IN_DOMAINS | {"controlPlane": DOMAINS["a"]}
    assert reported(NUTANIX, changes, "warning") == {(f"failureDomains.{name}", "failure-domain") for name in "ac"}


def test_a_pool_moves_between_domains_and_a_domain_cannot_change():
    assert edit(NUTANIX, IN_DOMAINS, IN_DOMAINS | {"pools": {"gpu": {"failureDomain": "a"}}}) == (
        {"gpu": ["roll"]},
        set(),
    )
    changed = IN_DOMAINS | {"failureDomains": DOMAINS | {"b": DOMAINS["a"]}}
    assert edit(NUTANIX, IN_DOMAINS, changed)[1] == {("failureDomains.b", "immutable")}


def test_load_balancer_ranges_in_each_spelling():
    fleet = cluster(NUTANIX, **addresses("10.0.1.0/30", "10.0.0.60 - 10.0.0.69", "10.0.0.99"))
    assert caren_config(fleet)["addons"]["serviceLoadBalancer"]["configuration"]["addressRanges"] == [
        {"start": "10.0.0.60", "end": "10.0.0.69"},
        {"start": "10.0.0.99", "end": "10.0.0.99"},
        {"start": "10.0.1.0", "end": "10.0.1.3"},
    ]


def test_one_clusters_range_may_not_hold_anothers_endpoint():
    other = nutanix_cluster(controlPlaneEndpoint={"host": "10.0.0.65"})
    report = checked(nutanixClusters={"a": nutanix_cluster(**addresses("10.0.0.64/28")), "b": other})[1]
    assert problems(report) == {("nutanixClusters.b", "collision")}

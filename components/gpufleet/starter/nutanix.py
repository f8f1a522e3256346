"""A first stack on Nutanix."""

import textwrap
from dataclasses import dataclass

from gpufleet.starter.project import CLUSTER, Choices, Starter
from gpufleet.values.trees import pruned
from gpufleet.values.yaml_writer import inline, to_yaml

_CREDENTIALS, _ADDON_CREDENTIALS = "prism", "prism-addons"


@dataclass(frozen=True)
class NutanixAnswers:
    choices: Choices
    url: str
    ca_bundle: str | None
    insecure: bool
    username: str
    addon_username: str
    prism_element: str
    subnet: str
    image: str
    kubernetes_version: str
    gpu: str
    endpoint: str

    def starter(self) -> Starter:
        prism = pruned(
            {
                "url": self.url,
                "credentials": _CREDENTIALS,
                "addonCredentials": _ADDON_CREDENTIALS,
                "caBundle": self.ca_bundle,
                "insecure": self.insecure or None,
            }
        )
        gpu = {"name": self.gpu, "count": 1}
        sections = f"""\
  gpufleet:nutanixClusters:
    {CLUSTER}:
{self.choices.cluster_keys}\
      # The image's name must hold this version.
      kubernetesVersion: {inline(self.kubernetes_version)}
{textwrap.indent(to_yaml({"prism": prism}), " " * 6)}\
      # A free address in the subnet, outside its DHCP range.
      controlPlaneEndpoint: {inline({"host": self.endpoint})}
      machineDefaults:
        prismElement: {inline(self.prism_element)}
        subnets: {inline([self.subnet])}
        image: {inline(self.image)}
      pools:
        main:
          gpu: {inline(gpu)}
          replicas: 1
  gpufleet:credentials:
    {_CREDENTIALS}:
      username: {inline(self.username)}
    # This login is copied into the cluster. Make it in Prism, with no right to make or delete VMs.
    {_ADDON_CREDENTIALS}:
      username: {inline(self.addon_username)}
"""
        return Starter(self.choices.context, sections, passwords_of=(_CREDENTIALS, _ADDON_CREDENTIALS))

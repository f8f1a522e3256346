"""A first stack on Nutanix."""

import textwrap
from dataclasses import dataclass

from gpufleet.editions import newest_edition
from gpufleet.starter.project import CLUSTER, Starter
from gpufleet.values.yaml_writer import inline, to_yaml

_CREDENTIALS = "prism"


@dataclass(frozen=True)
class NutanixAnswers:
    context: str | None
    url: str
    ca_bundle: str | None
    username: str
    prism_element: str
    subnet: str
    image: str
    kubernetes_version: str
    gpu: str
    endpoint: str

    def starter(self) -> Starter:
        prism = {"url": self.url, "credentials": _CREDENTIALS} | (
            {"caBundle": self.ca_bundle} if self.ca_bundle else {}
        )
        gpu = {"name": self.gpu, "count": 1}
        sections = f"""\
  gpufleet:nutanixClusters:
    {CLUSTER}:
      edition: {newest_edition()}
      # The image's name must hold this version.
      kubernetesVersion: {inline(self.kubernetes_version)}
      # Remove this line before the cluster holds anything that you would miss.
      deletionProtection: false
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
"""
        return Starter(self.context, sections, password_of=_CREDENTIALS)

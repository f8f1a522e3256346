"""A provider that only adds a name and a link to its inputs, for tests of what the engine does with them."""

from concurrent.futures import ThreadPoolExecutor

import grpc
from google.protobuf.empty_pb2 import Empty
from pulumi.runtime.proto import plugin_pb2, provider_pb2, provider_pb2_grpc


class Echo(provider_pb2_grpc.ResourceProviderServicer):
    def GetPluginInfo(self, request, context):
        return plugin_pb2.PluginInfo()

    def Configure(self, request, context):
        return provider_pb2.ConfigureResponse(acceptSecrets=True)

    def Check(self, request, context):
        return provider_pb2.CheckResponse(inputs=request.news)

    def Create(self, request, context):
        outputs = request.properties
        *_, kind, name = request.urn.rsplit("::", 2)
        collection = kind.rpartition("/")[2].partition(":")[0]
        project = dict(outputs).get("project", "none")
        place = f"zones/{outputs['zone']}" if "zone" in outputs else "global"
        link = f"https://www.googleapis.com/compute/v1/projects/{project}/{place}/{collection}s/{name}"
        outputs.update({"selfLink": link, "name": name})
        return provider_pb2.CreateResponse(id="echo", properties=outputs)

    def Diff(self, request, context):
        """Any change replaces the resource, as it does an instance template."""
        if request.old_inputs == request.news:
            return provider_pb2.DiffResponse(changes=provider_pb2.DiffResponse.DIFF_NONE)
        return provider_pb2.DiffResponse(changes=provider_pb2.DiffResponse.DIFF_SOME, replaces=list(request.news))

    def Delete(self, request, context):
        return Empty()

    def Cancel(self, request, context):
        return Empty()


if __name__ == "__main__":
    server = grpc.server(ThreadPoolExecutor())
    provider_pb2_grpc.add_ResourceProviderServicer_to_server(Echo(), server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    print(port, flush=True)
    server.wait_for_termination()

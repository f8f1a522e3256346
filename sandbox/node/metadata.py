"""A stand-in for Google's metadata server, which lives inside the guest.

The guest can reach nothing but its forwards, and holds the server's address in a network namespace of its own. Paths
and rules follow https://cloud.google.com/compute/docs/metadata/querying-metadata.
"""

from sandbox.node.guest import Guest
from sandbox.web import Request, Response

ADDRESS = "169.254.169.254"
PORT = 8080
"""Where the guest's loopback leads to `answer`."""
USER_DATA = "the user data"
_ROOT = "/computeMetadata/v1/"


def answer(request: Request, token: str) -> Response:
    """Answers as the server of a VM whose account has this token."""
    if request.headers["Metadata-Flavor"] != "Google":
        return Response({}, 403)
    account = {"email": "default", "token": {"access_token": token, "expires_in": 3599, "token_type": "Bearer"}}
    value: object = {
        "instance": {"attributes": {"user-data": USER_DATA, "team": "ml"}, "service-accounts": {"default": account}}
    }
    for step in filter(None, request.path.removeprefix(_ROOT).split("/")):
        if not isinstance(value, dict) or step not in value:
            return Response({}, 404)
        value = value[step]
    if isinstance(value, str):
        return Response(value.encode())
    assert isinstance(value, dict)
    is_listing = request.path.endswith("/") and "recursive" not in request.query
    return Response("\n".join(value).encode() if is_listing else value)


def serve_in(guest: Guest) -> None:
    """Gives the address a port for HTTP, and the two of DNS, which only send back what they get."""
    inside = "systemd-run --quiet --property=NetworkNamespacePath=/run/netns/metadata socat"
    guest.run(f"""
        ip netns add metadata
        ip link add metadata type veth peer name guest netns metadata
        ip address add 169.254.169.1 peer {ADDRESS} dev metadata
        ip link set metadata up
        ip -n metadata address add {ADDRESS} peer 169.254.169.1 dev guest
        ip -n metadata link set guest up
        ip -n metadata route add default via 169.254.169.1
        systemd-run --quiet socat UNIX-LISTEN:/run/metadata,fork TCP:127.0.0.1:{PORT}
        {inside} TCP-LISTEN:80,fork,reuseaddr UNIX:/run/metadata
        {inside} TCP-LISTEN:53,fork,reuseaddr PIPE
        {inside} UDP-RECVFROM:53,fork PIPE
        ip route get {ADDRESS} | grep -q 'dev metadata'
    """)

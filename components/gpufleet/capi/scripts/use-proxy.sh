# The shell that then runs kubeadm reads this file.
# The API's address is not known when a template is rendered, so it is added to the exceptions here.
proxy_env=/etc/gpufleet/proxy.env
api_host=$(sed -En 's/^ *(apiServer|controlPlane)Endpoint: *([^:]+):.*/\2/p' /run/kubeadm/kubeadm*.yaml | head -n 1)
sed -Ei "s/^(NO_PROXY|no_proxy)=.*/&,$api_host/" "$proxy_env"
cat "$proxy_env" >>/etc/environment
set -a
. "$proxy_env"
set +a
systemctl daemon-reload
# A stock image has no containerd yet.
systemctl try-restart containerd || true

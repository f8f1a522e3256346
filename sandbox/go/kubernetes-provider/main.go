// Pulumi's Kubernetes provider, for machines that cannot download its release.
// The upstream main embeds generated files that its Go module lacks; only schema queries need them.
package main

import "github.com/pulumi/pulumi-kubernetes/provider/v4/pkg/provider"

func main() {
	provider.Serve("kubernetes", "4.25.0", []byte("{}"), []byte("{}"))
}

// Prints the keys of containerd's config and of its plugins', as lines of "TABLE NAME TYPE".
package main

import (
	"reflect"

	_ "github.com/containerd/containerd/v2/cmd/containerd/builtins"
	"github.com/containerd/containerd/v2/cmd/containerd/server/config"
	"github.com/containerd/plugin"
	"github.com/containerd/plugin/registry"
)

func main() {
	keys("containerd ", "toml", reflect.TypeOf(config.Config{}))
	for _, each := range registry.Graph(func(*plugin.Registration) bool { return false }) {
		if each.Config != nil {
			keys("containerd /plugins/"+each.URI(), "toml", reflect.TypeOf(each.Config))
		}
	}
}

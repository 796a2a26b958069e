// Prints the flags and gates of etcd's server, as lines of "TABLE NAME TYPE". Its --help is written by hand.
package main

import (
	"flag"
	"fmt"
	"strings"

	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/features"
)

func main() {
	flags := flag.NewFlagSet("etcd", flag.PanicOnError)
	embed.NewConfig().AddFlags(flags)
	// The command adds these, and exports no way to list them.
	for _, name := range []string{"config-file", "discovery-fallback", "initial-cluster-state", "v2-deprecation"} {
		flags.String(name, "", "")
	}
	flags.VisitAll(func(each *flag.Flag) {
		_, kind, _ := strings.Cut(fmt.Sprintf("%T", each.Value), ".")
		fmt.Println("etcd", each.Name, strings.TrimSuffix(kind, "Value"))
	})
	for name := range features.DefaultEtcdServerFeatureGates {
		fmt.Println("etcd-feature-gates", name, "bool")
	}
}

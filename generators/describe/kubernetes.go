// Prints what a release's kube-apiserver and kubelet accept, as lines of "TABLE NAME TYPE". --help omits hidden flags.
package main

import (
	"fmt"
	"reflect"

	"github.com/spf13/pflag"
	"k8s.io/apiserver/pkg/util/feature"
	cli "k8s.io/component-base/cli/flag"
	_ "k8s.io/component-base/logs/json/register"
	kubelet "k8s.io/kubelet/config/v1beta1"
	"k8s.io/kubernetes/cmd/kube-apiserver/app"
	"k8s.io/kubernetes/pkg/kubeapiserver/options"
)

func main() {
	app.NewAPIServerCommand().Flags().VisitAll(func(flag *pflag.Flag) {
		fmt.Println("kube-apiserver", flag.Name, flag.Value.Type())
	})
	for name, gate := range feature.DefaultMutableFeatureGate.GetAll() {
		if gate.LockToDefault {
			fmt.Println("feature-gates", name, gate.Default)
		} else {
			fmt.Println("feature-gates", name, "bool")
		}
	}
	for _, name := range options.AllOrderedPlugins {
		fmt.Println("admission-plugins", name, "bool")
	}
	for _, name := range cli.TLSCipherPossibleValues() {
		fmt.Println("cipher-suites", name, "bool")
	}
	keys("kubelet ", "json", reflect.TypeOf(kubelet.KubeletConfiguration{}))
}

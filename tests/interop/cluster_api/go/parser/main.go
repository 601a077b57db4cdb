// Reads a cloud.conf from standard input and starts as the OpenStack cloud controller does.
// Prints what the controller made of it.
package main

import (
	"encoding/json"
	"log"
	"os"

	"k8s.io/cloud-provider-openstack/pkg/openstack"
)

func main() {
	config, err := openstack.ReadConfig(os.Stdin)
	if err != nil {
		log.Fatalf("cannot parse: %v", err)
	}
	cloud, err := openstack.NewOpenStack(config)
	if err != nil {
		log.Fatalf("cannot log in: %v", err)
	}
	// This ends the program if load balancers are on and the catalog has no Octavia.
	_, balances := cloud.LoadBalancer()

	err = json.NewEncoder(os.Stdout).Encode(map[string]any{
		"credential":      config.Global.ApplicationCredentialID,
		"loadBalancers":   balances,
		"floatingNetwork": config.LoadBalancer.FloatingNetworkID,
	})
	if err != nil {
		log.Fatal(err)
	}
}

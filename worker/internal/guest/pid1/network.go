//go:build linux

package main

import (
	"os"
	"slices"
	"strings"

	"github.com/gauntlet-grid/gauntlet/worker/internal/guest/protocol"
)

const resolverConfig = "/etc/resolv.conf"

// network is what the kernel knows of the sandbox's traffic at one moment. The counters are only ever compared, so
// they stay as text.
type network struct {
	resolver            stamp
	unroutable, refused string
	servers             map[string]bool
}

func readNetwork(withServers bool) *network {
	counters := tableOf("/proc/net/snmp")
	n := &network{
		resolver:   stampAt(resolverConfig),
		unroutable: counterOf(counters, "Ip:", "OutNoRoutes"),
		refused:    counterOf(counters, "Tcp:", "AttemptFails"),
	}
	for _, row := range tableOf("/proc/net/snmp6") {
		if len(row) == 2 && row[0] == "Ip6OutNoRoutes" {
			n.unroutable += " " + row[1]
		}
	}
	if withServers {
		n.servers = listeningAddresses()
	}
	return n
}

func (g *guest) status() (protocol.Status, error) {
	g.mu.Lock()
	before := g.network
	g.mu.Unlock()
	if before == nil {
		return protocol.Status{}, errNoBaseline
	}
	now := readNetwork(before.servers != nil)
	status := protocol.Status{
		ResolverChanged:    now.resolver != before.resolver,
		Unroutable:         now.unroutable != before.unroutable,
		Refused:            now.refused != before.refused,
		SetupLeftProcesses: g.procs.ofSetup() != nil,
	}
	for address := range before.servers {
		if !now.servers[address] {
			status.ServerStopped = true
		}
	}
	return status, nil
}

// listeningAddresses gives the TCP addresses and the paths of Unix sockets at which something accepts connections.
func listeningAddresses() map[string]bool {
	const tcpListen, unixAccepts = "0A", "00010000"
	addresses := map[string]bool{}
	for _, row := range slices.Concat(tableOf("/proc/net/tcp"), tableOf("/proc/net/tcp6")) {
		if len(row) > 3 && row[3] == tcpListen {
			addresses[row[1]] = true
		}
	}
	for _, row := range tableOf("/proc/net/unix") {
		if len(row) > 7 && row[3] == unixAccepts {
			addresses[row[7]] = true
		}
	}
	return addresses
}

// tableOf splits one of the kernel's tables into rows and columns. A table that the kernel lacks is empty.
func tableOf(path string) [][]string {
	text, _ := os.ReadFile(path)
	var rows [][]string
	for line := range strings.Lines(string(text)) {
		rows = append(rows, strings.Fields(line))
	}
	return rows
}

// counterOf reads a table in which each protocol has a row of names and then a row of values.
func counterOf(rows [][]string, protocol, name string) string {
	for i := 0; i+1 < len(rows); i++ {
		column := slices.Index(rows[i], name)
		if column > 0 && rows[i][0] == protocol && column < len(rows[i+1]) {
			return rows[i+1][column]
		}
	}
	return ""
}

//go:build linux

package main

import (
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/gauntlet-grid/gauntlet/worker/internal/guest/protocol"
)

const (
	resolverConfig = "/etc/resolv.conf"
	counterTable   = "/proc/net/snmp"
)

// networkState is what the kernel knows of the sandbox's traffic at one moment.
type networkState struct {
	resolver stamp
	// These counters are only ever compared, so they stay as text.
	unroutable string
	refused    int64
	// servers is set only in a baseline whose setup left processes running.
	servers map[string]bool
}

func (g *guest) readNetworkState() *networkState {
	state := &networkState{
		resolver:   stampAt(resolverConfig),
		unroutable: findCounter(readKernelTable(counterTable), "Ip:", "OutNoRoutes"),
		refused:    g.peers.otherRefusals(),
	}
	for _, row := range readKernelTable("/proc/net/snmp6") {
		if len(row) == 2 && row[0] == "Ip6OutNoRoutes" {
			state.unroutable += " " + row[1]
		}
	}
	return state
}

// failedConnections is zero where the kernel does not count them.
func failedConnections() int64 {
	count, _ := strconv.ParseInt(findCounter(readKernelTable(counterTable), "Tcp:", "AttemptFails"), 10, 64)
	return count
}

func (g *guest) status() (protocol.Status, error) {
	baseline := g.baseline.Load()
	if baseline == nil {
		return protocol.Status{}, errNoBaseline
	}
	before := baseline.network
	now := g.readNetworkState()
	return protocol.Status{
		ResolverChanged:    now.resolver != before.resolver,
		Unroutable:         now.unroutable != before.unroutable,
		Refused:            now.refused != before.refused,
		SetupLeftProcesses: g.processes.setup.Load() != nil,
		ServerStopped:      anyStopped(before.servers),
	}, nil
}

func anyStopped(servers map[string]bool) bool {
	if len(servers) == 0 {
		return false // This spares most attempts the cost of reading the tables of sockets.
	}
	listening := listeningAddresses()
	for address := range servers {
		if !listening[address] {
			return true
		}
	}
	return false
}

// listeningAddresses returns the TCP addresses, and the paths of Unix sockets, at which something accepts connections.
func listeningAddresses() map[string]bool {
	const unixFlags, unixPath, unixListening = 3, 7, "00010000"
	addresses := map[string]bool{}
	for _, listener := range tcpListeners() {
		addresses[listener.address] = true
	}
	for _, row := range readKernelTable("/proc/net/unix") {
		if len(row) > unixPath && row[unixFlags] == unixListening {
			addresses[row[unixPath]] = true
		}
	}
	return addresses
}

// A tcpListener is a socket that accepts connections, as the kernel prints it.
type tcpListener struct{ address, inode string }

func tcpListeners() (listeners []tcpListener) {
	const address, state, inode, listening = 1, 3, 9, "0A"
	for _, row := range slices.Concat(readKernelTable("/proc/net/tcp"), readKernelTable("/proc/net/tcp6")) {
		if len(row) > inode && row[state] == listening {
			listeners = append(listeners, tcpListener{address: row[address], inode: row[inode]})
		}
	}
	return listeners
}

// readKernelTable splits one of the kernel's tables into rows and columns. A table that the kernel lacks is empty.
func readKernelTable(path string) [][]string {
	text, _ := os.ReadFile(path)
	var rows [][]string
	for line := range strings.Lines(string(text)) {
		rows = append(rows, strings.Fields(line))
	}
	return rows
}

// findCounter reads a table in which each section has a row of names and then a row of values.
func findCounter(rows [][]string, section, name string) string {
	for i := range len(rows) - 1 {
		column := slices.Index(rows[i], name)
		values := rows[i+1]
		if column > 0 && rows[i][0] == section && column < len(values) {
			return values[column]
		}
	}
	return ""
}

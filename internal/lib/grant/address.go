package grant

import (
	"net/netip"
	"slices"
	"syscall"
)

// neverDialled holds the addresses that not even a route may lead to: link-local ones, the clouds' metadata services,
// which hand out the worker's own credentials, and those that name no single host.
var neverDialled = prefixes(
	"169.254.0.0/16",     // Link-local, with the metadata service of most clouds.
	"fe80::/10",          // Link-local.
	"100.100.100.200/32", // Alibaba Cloud's metadata.
	"168.63.129.16/32",   // Azure's platform services.
	"192.0.0.192/32",     // Oracle Cloud's metadata.
	"fd00:ec2::/32",      // AWS's metadata and other services of the instance.
	"fd20:ce::254/128",   // Google Cloud's metadata.
	"224.0.0.0/4",        // Multicast.
	"ff00::/8",           // Multicast.
	"255.255.255.255/32", // Broadcast.
)

// notPublic holds the other ranges that are not the internet's. IPv6 outside globalIPv6 is not either.
var notPublic = prefixes(
	"0.0.0.0/8",       // "This network". Linux takes 0.0.0.0 for loopback.
	"10.0.0.0/8",      // RFC 1918.
	"100.64.0.0/10",   // Carrier-grade NAT.
	"127.0.0.0/8",     // Loopback.
	"172.16.0.0/12",   // RFC 1918.
	"192.0.0.0/24",    // Protocol assignments.
	"192.0.2.0/24",    // Documentation.
	"192.88.99.0/24",  // 6to4 relays.
	"192.168.0.0/16",  // RFC 1918.
	"198.18.0.0/15",   // Benchmarking.
	"198.51.100.0/24", // Documentation.
	"203.0.113.0/24",  // Documentation.
	"240.0.0.0/4",     // Reserved.
	"2001::/23",       // Protocol assignments, with Teredo.
	"2001:db8::/32",   // Documentation.
	"3fff::/20",       // Documentation.
)

var (
	globalIPv6 = netip.MustParsePrefix("2000::/3")
	nat64      = netip.MustParsePrefix("64:ff9b::/96")
	localNAT64 = netip.MustParsePrefix("64:ff9b:1::/48")
	sixToFour  = netip.MustParsePrefix("2002::/16")
)

// IsPublic reports whether a worker may connect to the address for a granted host that has no route.
func IsPublic(address netip.Addr) bool {
	if !IsRoutable(address) || localNAT64.Contains(address.WithZone("")) {
		return false
	}
	address = destinationOf(address)
	return (address.Is4() || globalIPv6.Contains(address)) && !within(notPublic, address)
}

// IsRoutable reports whether a worker may connect to the address for a sweep's route.
func IsRoutable(address netip.Addr) bool {
	return address.IsValid() && !within(neverDialled, destinationOf(address))
}

// DialControl returns a Control for a net.Dialer, which fails with refusal unless the rule allows the address. It sees the
// very address that is about to be dialled, so a name that changes its answer gains nothing.
func DialControl(allows func(netip.Addr) bool, refusal error) func(network, address string, conn syscall.RawConn) error {
	return func(_, address string, _ syscall.RawConn) error {
		target, err := netip.ParseAddrPort(address)
		if err != nil || !allows(target.Addr()) {
			return refusal
		}
		return nil
	}
}

// destinationOf returns the IPv4 address that an IPv6 one stands for, if there is one, and drops any zone. No prefix
// contains an address that has a zone.
func destinationOf(address netip.Addr) netip.Addr {
	address = address.WithZone("").Unmap()
	octets := address.As16()
	switch {
	case nat64.Contains(address), localNAT64.Contains(address):
		return netip.AddrFrom4([4]byte(octets[12:]))
	case sixToFour.Contains(address):
		return netip.AddrFrom4([4]byte(octets[2:6]))
	}
	return address
}

func within(ranges []netip.Prefix, address netip.Addr) bool {
	return slices.ContainsFunc(ranges, func(prefix netip.Prefix) bool { return prefix.Contains(address) })
}

func prefixes(texts ...string) []netip.Prefix {
	var parsed []netip.Prefix
	for _, text := range texts {
		parsed = append(parsed, netip.MustParsePrefix(text))
	}
	return parsed
}

package grant_test

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/gauntlet-grid/gauntlet/internal/lib/grant"
)

func TestWhichAddressesMayBeDialled(t *testing.T) {
	for name, c := range map[string]struct {
		addresses        string
		public, routable bool
	}{
		"the internet":       {"1.2.3.4 172.15.255.255 172.32.0.0 100.63.255.255 100.128.0.0 223.255.255.255 2a00::1", true, true},
		"the same, wrapped":  {"::ffff:1.2.3.4 64:ff9b::1.2.3.4 2002:102:304::1", true, true},
		"loopback":           {"127.0.0.1 127.255.255.254 ::1 ::1%lo", false, true},
		"unspecified":        {"0.0.0.0 0.1.2.3 ::", false, true},
		"RFC 1918":           {"10.0.0.1 172.16.0.1 172.31.255.255 192.168.1.1", false, true},
		"carrier-grade NAT":  {"100.64.0.0 100.127.255.255", false, true},
		"local IPv6":         {"fc00::1 fd12:3456::1 fd12::1%eth0 fec0::1", false, true},
		"IPv4-mapped":        {"::ffff:127.0.0.1 ::ffff:10.0.0.1", false, true},
		"IPv4-compatible":    {"::127.0.0.1 ::1.2.3.4 ::ffff:0:10.0.0.1", false, true},
		"NAT64":              {"64:ff9b::127.0.0.1 64:ff9b::192.168.0.1 64:ff9b:1::1.2.3.4", false, true},
		"6to4 and Teredo":    {"2002:7f00:1::1 2002:a00:1:: 192.88.99.1 2001::1", false, true},
		"reserved":           {"192.0.0.8 192.0.2.1 198.19.0.1 198.51.100.1 203.0.113.1 240.0.0.1 100::1 2001:db8::1 3fff::1", false, true},
		"link-local":         {"169.254.0.1 169.254.169.254 fe80::1 fe80::1%eth0 febf::1", false, false},
		"link-local wrapped": {"::ffff:169.254.169.254 64:ff9b::169.254.169.254 64:ff9b:1::169.254.0.1 2002:a9fe:a9fe::", false, false},
		"metadata":           {"100.100.100.200 168.63.129.16 192.0.0.192 fd00:ec2::254 fd00:ec2::254%eth0 fd20:ce::254", false, false},
		"many hosts":         {"224.0.0.1 239.255.255.250 255.255.255.255 ff02::1 ::ffff:224.0.0.1", false, false},
	} {
		for text := range strings.FieldsSeq(c.addresses) {
			address := netip.MustParseAddr(text)
			public := grant.IsPublic(address)
			routable := grant.IsRoutable(address)
			if public != c.public || routable != c.routable {
				t.Errorf("%s: %s is public: %t, and routable: %t", name, text, public, routable)
			}
		}
	}
	if grant.IsPublic(netip.Addr{}) || grant.IsRoutable(netip.Addr{}) {
		t.Error("the zero address may be dialled")
	}
}

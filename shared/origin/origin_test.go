package origin

import (
	"testing"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

func TestAKeyGoesOnlyToItsOrigin(t *testing.T) {
	routes := []*pb.KeyRoute{{Env: "KEY", Origin: "https://models.example"}}
	for address, want := range map[string]bool{
		"https://models.example/v1":               true,
		"HTTPS://Models.Example:443/v1/":          true,
		"http://models.example/v1":                false,
		"https://models.example:8443/v1":          false,
		"https://models.example.other.example/v1": false,
		"https://models.example@other.example/v1": false,
		"https://other.example/models.example":    false,
		"models.example":                          false,
	} {
		got := Allowed(routes, "KEY", address)
		if got != want {
			t.Errorf("Allowed(%s) = %v, want %v", address, got, want)
		}
	}
	if Allowed(routes, "OTHER", "https://models.example") {
		t.Error("another variable's key may go there")
	}
	if !Allowed([]*pb.KeyRoute{{Env: Any, Origin: Any}}, "OTHER", "http://[::1]:8000") {
		t.Error("the open route refused a key")
	}
}

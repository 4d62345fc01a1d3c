package sink

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"sync"
	"time"
)

// maxCommonName is the limit that X.509 sets. Clients match the DNS name, which has no such limit.
const maxCommonName = 64

// An issuer signs a certificate for any name. Only sandboxes trust it, and its keys exist only in memory.
type issuer struct {
	root         *x509.Certificate
	key, leafKey *ecdsa.PrivateKey
}

// processIssuer is made once, and serves every attempt in the process.
var processIssuer = sync.OnceValues(func() (*issuer, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	leafKey, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	// A company's authority is years old. One that was made today would show that the machine was, too.
	issued := time.Date(time.Now().Year()-3, time.March, 14, 9, 26, 0, 0, time.UTC)
	template := &x509.Certificate{
		Subject:               pkix.Name{Organization: []string{"Corporate IT"}, CommonName: "Corporate Root CA G2"},
		NotBefore:             issued,
		NotAfter:              issued.AddDate(15, 0, 0),
		IsCA:                  true,
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	root, err := x509.ParseCertificate(der)
	return &issuer{root: root, key: key, leafKey: leafKey}, err
})

// Authority returns the issuer's certificate as PEM.
func Authority() ([]byte, error) {
	i, err := processIssuer()
	if err != nil {
		return nil, fmt.Errorf("making the sink's certificate authority: %w", err)
	}
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: i.root.Raw}), nil
}

func certificateFor(name string) (*tls.Certificate, error) {
	i, err := processIssuer()
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: name[:min(len(name), maxCommonName)]},
		NotBefore:   time.Now().AddDate(0, 0, -1),
		NotAfter:    time.Now().AddDate(0, 0, 89),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	if name == "" {
		template.IPAddresses = []net.IP{net.IPv4(127, 0, 0, 1)}
	} else {
		template.DNSNames = []string{name}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, i.root, i.leafKey.Public(), i.key)
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: i.leafKey}, err
}

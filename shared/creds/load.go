package creds

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxFileSize = 1 << 20

// Load reads a role's file, and checks that its parts belong together and are in date.
func Load(file string) (*Credentials, error) {
	pair, err := readPair(file)
	if err != nil {
		return nil, err
	}
	c, err := fromPair(pair)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	return c, nil
}

func fromPair(pair tls.Certificate) (*Credentials, error) {
	if pair.Leaf.IsCA {
		return nil, errors.New("this is the certificate authority; use a role's file, such as admin.pem")
	}
	if len(pair.Certificate) != 2 {
		return nil, errors.New("the file must hold a role's certificate followed by the authority's")
	}
	authority, err := x509.ParseCertificate(pair.Certificate[1])
	if err != nil {
		return nil, fmt.Errorf("the authority's certificate: %w", err)
	}
	identity, err := Identify(pair.Leaf)
	if err != nil {
		return nil, err
	}
	pair.Certificate = pair.Certificate[:1]
	c := &Credentials{Identity: identity, pair: pair, authority: authority}
	asClient := x509.VerifyOptions{Roots: c.roots(), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}
	if _, err := pair.Leaf.Verify(asClient); err != nil {
		return nil, err
	}
	return c, nil
}

// readPair reads a key and its certificates from one PEM file, however an editor has saved it.
func readPair(file string) (tls.Certificate, error) {
	f, err := os.Open(file)
	if err != nil {
		return tls.Certificate{}, fmt.Errorf("reading credentials: %w", err)
	}
	defer f.Close()
	// PEM is ASCII, and its parser skips whatever stands between blocks, so the text needs no validation.
	decoded := transform.NewReader(f, unicode.BOMOverride(transform.Nop))
	text, err := io.ReadAll(io.LimitReader(decoded, maxFileSize+1))
	if err != nil {
		return tls.Certificate{}, fmt.Errorf("reading credentials: %w", err)
	}
	if len(text) > maxFileSize {
		return tls.Certificate{}, fmt.Errorf("%s: over 1 MiB, which no credentials file is", file)
	}
	pair, err := tls.X509KeyPair(text, text)
	if err != nil {
		return tls.Certificate{}, fmt.Errorf("%s: not a credentials file: %w", file, err)
	}
	return pair, nil
}

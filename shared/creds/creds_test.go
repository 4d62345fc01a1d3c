package creds

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func initialised(t *testing.T) string {
	dir := filepath.Join(t.TempDir(), "secrets")
	check(t, Init(dir))
	return dir
}

func read(t *testing.T, file string) []byte {
	data, err := os.ReadFile(file)
	check(t, err)
	return data
}

func TestInitMakesPrivateFilesWithoutTheAuthoritysKeyAndReplacesNone(t *testing.T) {
	dir := initialised(t)
	authority := read(t, filepath.Join(dir, authorityFile))
	authorityKey := authority[bytes.Index(authority, []byte("-----BEGIN PRIVATE")):]
	clusters := map[string]bool{}
	for _, role := range roles() {
		before := read(t, File(dir, role))
		check(t, Init(dir))
		c, err := Load(File(dir, role))
		check(t, err)
		info, err := os.Stat(File(dir, role))
		check(t, err)
		if c.Role != role || info.Mode().Perm() != 0o600 || bytes.Contains(before, authorityKey) || !bytes.Equal(before, read(t, File(dir, role))) {
			t.Errorf("%s has the role %s and mode %s, holds the authority's key, or was replaced", role, c.Role, info.Mode())
		}
		clusters[c.Cluster()] = true
	}
	if len(clusters) != 1 {
		t.Errorf("the files name %d clusters", len(clusters))
	}
	_, err := Issue(dir, Request{Role: Viewer}, File(dir, Admin))
	if !errors.Is(err, fs.ErrExist) {
		t.Errorf("issuing over a file gave %v", err)
	}
	check(t, os.Remove(filepath.Join(dir, authorityFile)))
	if err := Init(dir); err == nil {
		t.Error("a second authority was made beside the first one's files")
	}
}

func TestOnlyACoordinatorCanPassForOne(t *testing.T) {
	dir := initialised(t)
	admin, err := Load(File(dir, Admin))
	check(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer listener.Close()
	for _, role := range roles() {
		server, err := Load(File(dir, role))
		check(t, err)
		go func() {
			if conn, err := listener.Accept(); err == nil {
				_ = tls.Server(conn, server.ServerTLS()).Handshake() // The client's verdict is what is tested.
				conn.Close()
			}
		}()
		conn, err := tls.Dial("tcp", listener.Addr().String(), admin.ClientTLS())
		if (err == nil) != (role == Coordinator) {
			t.Errorf("dialling a %s gave %v", role, err)
		}
		if err == nil {
			conn.Close()
		}
	}
}

func TestLoadTakesFilesAsEditorsSaveThemAndNamesWhatIsWrong(t *testing.T) {
	dir := initialised(t)
	good := read(t, File(dir, Worker))
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(good)
	check(t, err)
	expired := filepath.Join(dir, "expired.pem")
	_, _ = Issue(dir, Request{Role: Worker, Lifetime: time.Nanosecond}, expired) // It is written, then found out of date.
	keyAt := func(data []byte) int { return bytes.Index(data, []byte("-----BEGIN PRIVATE")) }
	other := read(t, File(dir, Admin))
	for name, test := range map[string]struct {
		data    []byte
		problem string
	}{
		"BOM and CRLF": {append([]byte("\ufeff"), bytes.ReplaceAll(good, []byte("\n"), []byte("\r\n"))...), ""},
		"UTF-16":       {utf16, ""},
		"empty":        {nil, "not a credentials file"},
		"no key":       {good[:keyAt(good)], "not a credentials file"},
		"another key":  {append(bytes.Clone(good[:keyAt(good)]), other[keyAt(other):]...), "does not match"},
		"authority":    {read(t, filepath.Join(dir, authorityFile)), "use a role's file"},
		"expired":      {read(t, expired), "expired"},
		"huge":         {make([]byte, maxFileSize+1), "over 1 MiB"},
	} {
		file := filepath.Join(t.TempDir(), "given.pem")
		check(t, os.WriteFile(file, test.data, 0o600))
		_, err := Load(file)
		if (err == nil) != (test.problem == "") || err != nil && (!strings.Contains(err.Error(), test.problem) || !strings.Contains(err.Error(), file)) {
			t.Errorf("%s: got %v, want %q", name, err, test.problem)
		}
	}
}

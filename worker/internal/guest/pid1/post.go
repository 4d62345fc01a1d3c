//go:build linux

package main

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/textproto"
	"strings"
)

// post sends args to a URL as a JSON array and prints the reply, so that a task's shell commands can reach the worker
// from an image that has no HTTP client. It speaks HTTP/1.0 itself, because net/http would double the guest's size.
func post(url string, args []string, out io.Writer) error {
	address, path, _ := strings.Cut(strings.TrimPrefix(url, "http://"), "/")
	body, err := json.Marshal(args)
	if err != nil {
		return err
	}
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return err
	}
	defer conn.Close()
	const request = "POST /%s HTTP/1.0\r\nHost: %s\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s"
	if _, err := fmt.Fprintf(conn, request, path, address, len(body), body); err != nil {
		return err
	}
	response := textproto.NewReader(bufio.NewReader(conn))
	statusLine, statusErr := response.ReadLine()
	_, headerErr := response.ReadMIMEHeader()
	_, bodyErr := io.Copy(out, response.R)
	if err := cmp.Or(statusErr, headerErr, bodyErr); err != nil {
		return fmt.Errorf("read the reply: %w", err)
	}
	_, status, _ := strings.Cut(statusLine, " ")
	if !strings.HasPrefix(status, "2") {
		return fmt.Errorf("failed: %s", status)
	}
	return nil
}

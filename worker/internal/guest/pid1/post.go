//go:build linux

package main

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net"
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
	statusLine, err := copyBody(out, bufio.NewReader(conn))
	if err != nil {
		return fmt.Errorf("read the reply: %w", err)
	}
	_, status, _ := strings.Cut(statusLine, " ")
	if !strings.HasPrefix(status, "2") {
		return fmt.Errorf("failed: %s", status)
	}
	return nil
}

// copyBody skips the headers of an HTTP response, and copies its body.
func copyBody(out io.Writer, response *bufio.Reader) (statusLine string, err error) {
	for {
		line, err := response.ReadString('\n')
		if err != nil {
			return "", err
		}
		line = strings.TrimSpace(line)
		if line == "" {
			break
		}
		statusLine = cmp.Or(statusLine, line)
	}
	_, err = io.Copy(out, response)
	return statusLine, err
}

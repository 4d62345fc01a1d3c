package sink

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
)

const answerBuffer = 32 << 10

// Answer is the answer to a forwarded request. The sink streams its body to the client, and closes it.
type Answer struct {
	Status int
	// Header gives the length of the body, if that is known.
	Header http.Header
	Body   io.ReadCloser
	// Packages says that the view of packages answered, and Cached that it asked no upstream.
	Packages, Cached bool
}

// errorPage answers a request that was stopped or got no answer, in as few words as any proxy.
func errorPage(err error) *Answer {
	status := http.StatusBadGateway
	if stop, ok := errors.AsType[*Stop](err); ok {
		status = stop.Status
	}
	text := fmt.Sprintf("%d %s\n", status, http.StatusText(status))
	return &Answer{
		Status: status,
		Header: http.Header{"Content-Type": {"text/plain"}, "Content-Length": {strconv.Itoa(len(text))}},
		Body:   io.NopCloser(strings.NewReader(text)),
	}
}

// refuse answers a request to a host that is not granted. The answer needs its body: with none, curl prints nothing, which
// reads as success, and apt takes the failure for a permanent one and stops, where it only warns on a machine that is offline.
func refuse(conn io.Writer, method string) {
	errorPage(&Stop{Status: http.StatusServiceUnavailable}).write(conn, &http.Request{Method: method, Close: true})
}

// write sends the answer, and reports whether the connection can carry another request. If the body breaks off, the client
// is left with less than the length or the chunks that it was promised, and so knows.
func (a *Answer) write(conn io.Writer, request *http.Request) (keepAlive bool) {
	defer a.Body.Close()
	buffered := bufio.NewWriterSize(conn, answerBuffer)
	response := &http.Response{
		StatusCode: a.Status,
		ProtoMajor: 1,
		ProtoMinor: 1,
		Header:     endToEnd(a.Header),
		Request:    request,
		Close:      request.Close || !request.ProtoAtLeast(1, 1),
	}
	if a.Status != http.StatusNoContent && a.Status != http.StatusNotModified {
		// What has come so far goes to the client before each wait for more.
		response.Body = io.NopCloser(readerFunc(func(p []byte) (int, error) {
			if err := buffered.Flush(); err != nil {
				return 0, err
			}
			return a.Body.Read(p)
		}))
		response.ContentLength = a.length()
	}
	if response.ContentLength < 0 && request.ProtoAtLeast(1, 1) {
		response.TransferEncoding = []string{"chunked"}
	}
	// The wrapper hides ReadFrom, which would read straight into the buffer that the body flushes.
	err := response.Write(struct{ io.Writer }{buffered})
	return errors.Join(err, buffered.Flush()) == nil && !response.Close
}

// length returns -1 if the length of the body is not known.
func (a *Answer) length() int64 {
	length, err := strconv.ParseInt(a.Header.Get("Content-Length"), 10, 64)
	if err != nil || length < 0 {
		return -1
	}
	return length
}

package httpkit

import (
	"bytes"
	"errors"
	"maps"
	"net/http"
	"strconv"
)

var errResponseTooLarge = errors.New("the response is too large")

// Response is an http.ResponseWriter in memory.
type Response struct {
	status   int
	header   http.Header
	body     bytes.Buffer
	overflow bool
}

func (r *Response) Header() http.Header {
	if r.header == nil {
		r.header = http.Header{}
	}
	return r.header
}

func (r *Response) WriteHeader(status int) {
	if r.status == 0 {
		r.status = status
	}
}

func (r *Response) Write(p []byte) (int, error) {
	r.overflow = r.overflow || r.body.Len()+len(p) > maxResponse
	if r.overflow {
		return 0, errResponseTooLarge
	}
	return r.body.Write(p)
}

func (r *Response) start(status int, contentType string) {
	r.Header().Set("Content-Type", contentType)
	r.WriteHeader(status)
}

// must panics on an encoding error. Such an error is a bug in the mock, so the attempt has to end as a service error.
func (r *Response) must(err error) {
	if err != nil && !r.overflow {
		panic(err)
	}
}

func (r *Response) Status() int {
	switch {
	case r.overflow:
		return http.StatusInsufficientStorage
	case r.status == 0:
		return http.StatusOK
	}
	return r.status
}

// CopyTo sends the response to the client.
func (r *Response) CopyTo(w http.ResponseWriter) {
	if r.overflow {
		http.Error(w, errResponseTooLarge.Error(), r.Status())
		return
	}
	maps.Copy(w.Header(), r.header)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if r.body.Len() > 0 {
		w.Header().Set("Content-Length", strconv.Itoa(r.body.Len()))
	}
	w.WriteHeader(r.Status())
	_, _ = w.Write(r.body.Bytes()) // The client may be gone.
}

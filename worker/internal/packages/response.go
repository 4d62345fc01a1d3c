package packages

import (
	"bufio"
	"context"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"mime"
	"net/http"
	"net/url"
	"regexp"
	"time"

	"github.com/docker/go-units"
)

// hexDigest matches the checksums that a response can verify: SHA-256 and SHA-512.
var hexDigest = regexp.MustCompile(`^(?:[0-9a-f]{64}){1,2}$`)

// response is an upstream's answer with status 200. Read gives the last bytes together with io.EOF, and only if the body
// is whole and has the right checksum. A client that counts bytes therefore never takes a bad file for a good one.
type response struct {
	mediaType string
	// size is negative if it is not known.
	size int64
	url  *url.URL

	reader   *bufio.Reader
	body     io.Closer
	ctx      context.Context
	cancel   context.CancelCauseFunc
	watchdog *time.Timer
	silence  time.Duration
	limit    int64
	count    int64
	digest   string
	hash     hash.Hash
}

// get asks for a link, and follows redirects. The body may have at most limit bytes.
func (u *upstream) get(ctx context.Context, target link, header http.Header, limit int64, silence time.Duration) (*response, error) {
	r := &response{silence: silence, limit: limit, digest: target.Digest, hash: sha256.New()}
	if len(r.digest) == 2*sha512.Size {
		r.hash = sha512.New()
	}
	r.ctx, r.cancel = context.WithCancelCause(ctx)
	r.watchdog = time.AfterFunc(silence, func() { r.cancel(errSilent) })
	if err := r.begin(u.client, target.URL, header); err != nil {
		r.Close()
		return nil, err
	}
	r.watchdog.Stop()
	return r, nil
}

func (r *response) begin(client *http.Client, target string, header http.Header) error {
	request, err := http.NewRequestWithContext(r.ctx, http.MethodGet, target, nil)
	if err != nil {
		return errMalformed
	}
	request.Header = header
	got, err := client.Do(request) //nolint:bodyclose // Close closes it.
	if err != nil {
		return r.causeOf(err)
	}
	r.body = got.Body
	r.reader = bufio.NewReaderSize(got.Body, 64<<10)
	r.size = got.ContentLength
	r.url = got.Request.URL
	r.mediaType, _, _ = mime.ParseMediaType(got.Header.Get("Content-Type"))

	// In HTTP/1, a body with no length, no chunks and no compression looks the same whether it ends or is cut.
	endIsMarked := r.size >= 0 || len(got.TransferEncoding) > 0 || got.Uncompressed || got.ProtoMajor > 1
	switch {
	case got.StatusCode == http.StatusNotFound || got.StatusCode == http.StatusGone:
		return errNotFound
	case got.StatusCode != http.StatusOK:
		return fault(fmt.Sprintf("the registry answered with status %d", got.StatusCode))
	case r.size > r.limit:
		return r.tooLarge()
	case !endIsMarked && r.digest == "":
		return fault("the registry's answer does not say where it ends")
	}
	return nil
}

func (r *response) Read(p []byte) (int, error) {
	// The watchdog runs only while the upstream is waited for, since a slow client is not the upstream's fault.
	r.watchdog.Reset(r.silence)
	defer r.watchdog.Stop()
	n, err := r.reader.Read(p)
	if err == nil {
		_, err = r.reader.Peek(1)
	}
	r.hash.Write(p[:n])
	r.count += int64(n)
	switch {
	case r.count > r.limit:
		return 0, r.tooLarge()
	case err == nil:
		return n, nil
	case !errors.Is(err, io.EOF):
		return 0, r.causeOf(err)
	case r.digest != "" && r.digest != hex.EncodeToString(r.hash.Sum(nil)):
		return 0, errChecksum
	}
	return n, io.EOF
}

func (r *response) tooLarge() error {
	return atLimit("this is larger than the limit of %s", units.BytesSize(float64(r.limit)))
}

// causeOf drops the text of a network error, and what it wraps: a connection that closes early may wrap io.EOF.
func (r *response) causeOf(err error) error {
	if errors.Is(context.Cause(r.ctx), errSilent) {
		return errSilent
	}
	return faultOf(err)
}

func (r *response) Close() error {
	r.watchdog.Stop()
	if r.body != nil {
		r.body.Close()
	}
	r.cancel(nil)
	return nil
}

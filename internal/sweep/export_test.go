package sweep

import "io"

// Bundle returns the bytes that Upload would send for an address.
func (r *Resolved) Bundle(address string) ([]byte, error) {
	packed := r.bundles[address]
	return io.ReadAll(io.NewSectionReader(packed, 0, packed.Size()))
}

func (r *Resolved) BundleCount() int { return len(r.bundles) }

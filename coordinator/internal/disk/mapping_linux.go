package disk

import (
	bolt "go.etcd.io/bbolt"
	"golang.org/x/sys/unix"
)

// ReleaseMappedPages takes a file's pages out of the process's resident memory. bbolt reads through a memory map, so each
// page that it has read would otherwise count against the process. The pages stay in the kernel's cache, and readers are
// unaffected. The transaction must be open, because that keeps bbolt from moving the map.
func ReleaseMappedPages(tx *bolt.Tx) {
	// unix.Madvise would need a slice, and bbolt gives only an address. If the call fails, only memory is lost.
	_, _, _ = unix.Syscall(unix.SYS_MADVISE, tx.DB().Info().Data, uintptr(tx.Size()), unix.MADV_DONTNEED)
}

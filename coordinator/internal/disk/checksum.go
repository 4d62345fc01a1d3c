package disk

import (
	"encoding/binary"
	"hash/crc32"
)

const ChecksumSize = 4

var crcTable = crc32.MakeTable(crc32.Castagnoli)

// AppendChecksum appends a checksum of the key and the value to the value. bbolt itself checks only its meta pages.
func AppendChecksum(key, value []byte) []byte {
	return binary.BigEndian.AppendUint32(value, checksum(key, value))
}

// StripChecksum undoes AppendChecksum, and reports whether the checksum was right.
func StripChecksum(key, stored []byte) (value []byte, ok bool) {
	size := len(stored) - ChecksumSize
	if size < 0 {
		return nil, false
	}
	value = stored[:size]
	return value, binary.BigEndian.Uint32(stored[size:]) == checksum(key, value)
}

func checksum(key, value []byte) uint32 {
	return crc32.Update(crc32.Checksum(key, crcTable), crcTable, value)
}

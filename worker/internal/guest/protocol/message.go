package protocol

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
)

// Send writes one message: its length in four bytes, then its JSON.
func Send(w io.Writer, message any) error {
	data, err := encode(message)
	if err != nil {
		return err
	}
	_, err = w.Write(data)
	return err
}

func encode(message any) ([]byte, error) {
	body, err := json.Marshal(message)
	if err != nil {
		return nil, err
	}
	data := binary.BigEndian.AppendUint32(make([]byte, 0, 4+len(body)), uint32(len(body)))
	return append(data, body...), nil
}

// Receive reads one message of at most limit bytes, and nothing after it.
func Receive(r io.Reader, message any, limit int64) error {
	var header [4]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return err
	}
	size := int64(binary.BigEndian.Uint32(header[:]))
	if size > limit {
		return fmt.Errorf("%w: a message of %d bytes, above the limit of %d", ErrProtocol, size, limit)
	}
	body := make([]byte, size)
	if _, err := io.ReadFull(r, body); err != nil {
		return err
	}
	if err := json.Unmarshal(body, message); err != nil {
		return fmt.Errorf("%w: %w", ErrProtocol, err)
	}
	return nil
}

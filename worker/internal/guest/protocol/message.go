package protocol

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
)

const lengthSize = 4

// Send writes one message: the length of its JSON, and then the JSON.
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
	data := make([]byte, 0, lengthSize+len(body))
	data = binary.BigEndian.AppendUint32(data, uint32(len(body)))
	return append(data, body...), nil
}

// Receive reads one message of at most limit bytes. It reads nothing past the end of the message.
func Receive(r io.Reader, message any, limit int64) error {
	var header [lengthSize]byte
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
